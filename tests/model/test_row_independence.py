"""A row's score never depends on the other rows of its file, in any format."""

import csv
import random
from datetime import date, timedelta
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from support.columns import outcomes, write_cells, write_labelled

import oddsmith as od

# Values that would sway any guess at a column's decimal mark, date order, unit or kind.
TEXTS = {
    "dose": [
        "1.125",
        "1,125",
        "2,5",
        "2.5",
        "1.234,5",
        "1,234.5",
        "800",
        "$3",
        "€4",
        "12%",
        "true",
        "?",
        "<5",
    ],
    "rate": ["7%", "0.07", "7", "0,5%", "35 %", "1,250%", "0.35", "none"],
    "seen": [
        "01/02/2024",
        "25/03/2024",
        "03/25/2024",
        "5.3.24",
        "02/03/48",
        "2024-06-07",
        "7 May 99",
        "45000",
    ],
    "code": ["12", "012", "12.0", "250.1", "250.10", "V45", "v45", "NA", "EU", "new"],
}
TYPED = {
    "dose": [1.125, 800, 0.12, 1],
    "rate": [0.07, 7, 35.5],
    "seen": [date(2024, 1, 2), date(1948, 3, 2), 20240305, 1.5],
    "code": [12, 250.1, 7],
}
STYLES = {
    "plain": (str, str, date.isoformat),
    "american": ("{:,.1f}".format, "{}%".format, "{:%m/%d/%y}".format),
    "german": (lambda dose: f"{dose:_.1f}".replace(".", ",").replace("_", "."), str, "{:%d.%m.%Y}".format),
}


@cache
def model_of(style):
    generator = np.random.default_rng(0)
    doses, rates, days = (generator.integers(2, high, 400) for high in (3000, 60, 900))
    as_dose, as_rate, as_day = STYLES[style]
    table = {
        "dose": [as_dose(int(dose)) for dose in doses],
        "rate": [as_rate(int(rate)) for rate in rates],
        "seen": [as_day(date(2022, 1, 1) + timedelta(int(day))) for day in days],
        "code": generator.choice(["12", "250.1", "V45"], 400),
        "y": outcomes(doses / 1500 - rates / 30 + days / 900),
    }
    return od.fit(table, "y ~ .", missing="indicator")


def random_rows(pick, count, typed):
    """Most cells are sound, so that most rows are scored."""
    sound = {"dose": "40", "rate": "20", "seen": "2023-01-05", "code": "V45"}
    pools = {name: TEXTS[name] + TYPED[name] * 2 * typed for name in TEXTS}
    return [
        {name: pick.choice(pools[name]) if pick.random() < 0.4 else sound[name] for name in TEXTS}
        for _ in range(count)
    ]


def columns_of(rows):
    return {name: [row[name] for row in rows] for name in rows[0]}


def as_delimited(separator):
    def save(path, rows):
        with path.with_suffix(".csv").open("w", newline="", encoding="utf-8") as file:
            csv.writer(file, delimiter=separator).writerows([list(rows[0]), *map(dict.values, rows)])
        return path.with_suffix(".csv")

    return save


def as_parquet(path, rows):
    pl.DataFrame(rows).write_parquet(path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def as_cells(suffix):
    return lambda path, rows: write_cells(path.with_suffix(suffix), columns_of(rows))


# How to save rows, and whether cells may have types of their own.
FORMATS = {
    "commas": (as_delimited(","), False),
    "semicolons": (as_delimited(";"), False),
    "tabs": (as_delimited("\t"), False),
    "parquet": (as_parquet, False),
    "excel": (as_cells(".xlsx"), True),
    "json": (as_cells(".json"), True),
    "json lines": (as_cells(".jsonl"), True),
    "polars": (lambda _, rows: pl.DataFrame(rows), False),
    "pandas": (lambda _, rows: pd.DataFrame(rows, dtype=object), True),
    "rows": (lambda _, rows: rows, True),
}


def scores(model, data, **options):
    return model.predict(data, **options).select("probability", "decision").rows()


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("form", FORMATS)
def test_a_row_scores_the_same_alone_and_in_any_company(form, style, tmp_path):
    save, typed = FORMATS[form]
    model, pick = model_of(style), random.Random(f"{form} {style}")
    rows = random_rows(pick, 40, typed)
    data = save(tmp_path / "all", rows)
    together = scores(model, data)
    assert len(set(together)) > 8
    for size in (1, 1, 1, 1, 1, 1, 2, 2, 3, 3, 5, 12):
        chosen = pick.sample(range(len(rows)), size)
        some = save(tmp_path / "some", [rows[place] for place in chosen])
        assert scores(model, some) == [together[place] for place in chosen], [rows[place] for place in chosen]
    if form not in ("polars", "pandas", "rows"):
        (folder := tmp_path / "parts").mkdir()
        for start, stop in ((0, 1), (1, 4), (4, 40)):
            save(folder / f"part-{start}", rows[start:stop])
        assert scores(model, data, stream=True) == together
        assert scores(model, folder, stream=True) == together
        assert scores(model, folder, stream=False) == together


@pytest.mark.parametrize("suffix", [".sav", ".dta"])
def test_a_labelled_row_scores_the_same_alone_and_in_any_company(suffix, tmp_path):
    labels = {"kids": {1: "0", 2: "1", 3: "2", 4: "3+"}, "trust": {1: "none", 5: "full", 8: "Refused"}}
    generator = np.random.default_rng(0)
    kids, trust = generator.integers(1, 5, 300), generator.integers(1, 6, 300)
    training = {"kids": kids, "trust": trust, "y": outcomes(kids - trust)}
    model = od.fit(write_labelled(tmp_path / f"training{suffix}", training, labels), "y ~ .")
    rows = pd.DataFrame(
        {"kids": generator.choice([1, 2, 4, 9], 30), "trust": generator.choice([1, 3, 5, 8], 30)}
    )
    together = scores(model, path := write_labelled(tmp_path / f"all{suffix}", rows, labels))
    assert len(set(together)) > 6
    assert scores(model, path, stream=True) == together
    for size in (1, 1, 1, 2, 2, 3, 5, 12):
        chosen = generator.choice(30, size)
        some = write_labelled(tmp_path / f"some{suffix}", rows.iloc[chosen], labels)
        assert scores(model, some) == [together[place] for place in chosen]
