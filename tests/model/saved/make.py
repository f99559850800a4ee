"""Adds the model files that the current format version lacks. It never replaces one.

Run from the repository's root: PYTHONPATH=tests python tests/model/saved/make.py
Every later version must open these files, and give the stored predictions for the stored rows.
"""

from pathlib import Path

from support.engines import flat
from support.models import EVERYTHING, FITS, awkward, fitted, training

import oddsmith as od
from oddsmith.model.file import VERSION


def as_written(rows):
    """Amounts with a decimal comma and a unit, and dates with the day first."""
    return rows.with_columns(
        rows["dose"].round(2).cast(str).str.replace(".", ",", literal=True) + " kg",
        rows["seen"].dt.strftime("%d/%m/%Y"),
    )


def main():
    folder = Path(__file__).parent / f"version_{VERSION}"
    folder.mkdir(exist_ok=True)
    if not (rows := folder / "rows.csv").exists():
        flat(awkward()[20:]).write_csv(rows)
    models = {name: fitted(name) for name in FITS}
    models["complete"] = od.fit(
        as_written(training()), EVERYTHING, missing="indicator", split=(0.7, 0.2, 0.1)
    ).decide("recall >= 0.7", confidence=0.9)
    models["footprint"] = od.fit(training(), EVERYTHING, missing="indicator", split=(0.8, 0.2))
    for name, model in models.items():
        if name not in ("everything", "indicator") and not (path := folder / f"{name}.json").exists():
            model.save(path)
            model.predict(rows).drop("problem").write_csv(folder / f"{name}.csv")


if __name__ == "__main__":
    main()
