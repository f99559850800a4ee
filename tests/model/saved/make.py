"""Adds the model files that the current format version lacks. It never replaces one.

Run from the repository's root: PYTHONPATH=tests python tests/model/saved/make.py
Every later version must open these files, and give the stored predictions for the stored rows.
The files in released/ were saved by a release that mishandled them, and have tests of their own.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyreadstat
from support.engines import flat
from support.models import EVERYTHING, awkward, fitted, training

import oddsmith as od
from oddsmith.storage.schema import VERSION


def with_written_columns(rows):
    """Further columns as people write them."""
    dose, count = pl.col("dose").fill_nan(None).clip(0, 50), pl.col("count")
    euros = (dose * 900).round(2).map_elements("{:,.2f} €".format, pl.String)
    return rows.with_columns(
        price=euros.str.replace_many([",", "."], [".", ","]),
        rate=pl.when(count > 2)
        .then(dose.round(1).cast(str) + "%")
        .otherwise((dose / 100).round(3).cast(str)),
        born=pl.col("seen").dt.offset_by("-50y").dt.strftime("%d/%m/%y"),
        salary=(dose * 900).round().map_elements("{:,.0f}".format, pl.String).str.replace(",", " "),
        visits=pl.when(count == 5).then(999).otherwise(count),
        clinic=pl.col("age") * 2 + count % 2,
        answer=pl.when(count == 4).then(9).otherwise(count % 3 + 1),
    )


def with_value_labels(rows):
    rows = rows.select(
        pl.when(pl.col("age") == 30).then(pl.lit("refused")).otherwise("y").alias("y"), "answer"
    )
    labels = {"answer": {1: "Never", 2: "Often", 3: "Always"}}
    with TemporaryDirectory() as folder:
        pyreadstat.write_sav(
            rows.to_pandas(), path := Path(folder) / "rows.sav", variable_value_labels=labels
        )
        return od.fit(path, "y ~ answer", na=[9, "refused"], missing="indicator")


def models():
    """Between them they hold everything that this version stores and the last one didn't."""
    rows = with_written_columns(training())
    north = pl.col("site") == "north"
    one_in_north = pl.concat([rows.filter(~north), rows.filter(north).drop_nulls("age").head(1)])
    only_no = pl.when(north).then(pl.lit("no")).otherwise("y")
    # An interaction that a search for pairs will find, and that a plain model's summary will point to.
    crossed = rows.with_columns(y=(pl.col("y") == "yes") ^ pl.col("smoker"))
    # An outcome that goes with each age, in no order.
    by_age = rows.with_columns(y=(pl.col("y") == "yes") ^ (pl.col("age").fill_null(1) * 37 % 11 < 4))
    return {
        "complete": od.fit(rows, EVERYTHING, missing="indicator", split=(0.7, 0.2, 0.1)).decide(
            "alarms <= 100"
        ),
        "written": od.fit(
            rows, "y ~ price + rate + born + visits", na={"visits": [999]}, missing="indicator"
        ),
        "value_labels": with_value_labels(rows),
        "empty_cell": od.fit(
            rows.filter(~(north & pl.col("smoker"))), "kind ~ site * smoker + age + I(2 * age)"
        ),
        "lone_level": od.fit(one_in_north, "y ~ site * age"),
        "spaced": od.fit(rows, "y ~ salary"),
        "separated": od.fit(rows.with_columns(y=only_no), "y ~ site + age"),
        "shrunk": od.fit(rows, "y ~ dose + C(clinic)"),
        "copies": od.fit(pl.concat([rows.head(150)] * 3), "y ~ age + dose + size", split=(0.7, 0.3)),
        "recalibrated": od.fit(rows, "y ~ age + dose").recalibrate("isotonic").decide("0.6, review 0.2"),
        "ordinal": fitted("ordinal"),
        "ridge": fitted("ridge"),
        "probit": fitted("probit"),
        "cloglog": fitted("cloglog"),
        "clustered": od.fit(rows, "y ~ age + site + dose", cluster="count", split=(0.7, 0.3)),
        "survey": od.fit(
            rows,
            "y ~ age + site",
            weights=od.Sampling("size", strata="answer", cluster="count", lonely="adjust"),
        ).decide("max f1"),
        "mixed": od.fit(rows, "y ~ age + dose + (1 + dose | site) + (1 | count:smoker)", split=(0.7, 0.3)),
        "imputed": od.fit(rows, "y ~ age * site + dose", missing=od.Impute(5)),
        "mixed_ordinal": od.fit(rows, "stars ~ dose + (1 | age)", ordered=True),
        "bins": od.fit(rows, "y ~ bins(dose) + bins(site) + bins(age, edges=[40])"),
        "card": od.fit(rows, "y ~ bins(dose) + site + bins(age, edges=[40])").to_points().decide("max f1"),
        "conditional": od.fit(rows, "y ~ dose + site + strata(age)"),
        "curves": od.fit(rows, 'y ~ s(dose, monotone="up") + s(age, cycle=80) + s(site) + s(count, smoker)'),
        "pairs": od.fit(crossed, "y ~ s(age) + s(smoker) + s(count) + pairs(1)"),
        "missed_pair": od.fit(crossed, "y ~ age + smoker + count"),
        "monitored": od.fit(rows, "y ~ age + site + dose", missing="indicator", split=(0.6, 0.2, 0.2)).decide(
            "recall >= 0.8", confidence=0.9
        ),
        "monotone_bins": od.fit(
            rows, 'y ~ bins(dose, monotone="up") + bins(age, most=4, least=0.1) + bins(size)'
        ),
        "repeats": od.fit(by_age, "y ~ s(age) + s(dose)"),
        "auxiliary": od.fit(rows, "y ~ age + dose", missing=od.Impute(5, auxiliary=["size"])),
    }


def main():
    folder = Path(__file__).parent / f"version_{VERSION}"
    folder.mkdir(exist_ok=True)
    if not (rows := folder / "rows.csv").exists():
        flat(with_written_columns(awkward()[20:])).write_csv(rows)
    for name, model in models().items():
        if not (path := folder / f"{name}.json").exists():
            model.save(path)
            # A conditional model predicts nothing.
            table = (
                model.odds_ratios() if model.method == "conditional" else model.predict(rows).drop("problem")
            )
            table.write_csv(folder / f"{name}.csv")


if __name__ == "__main__":
    main()
