"""The cases of tests/reference/survey.json, which make_survey.R describes."""

import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import oddsmith as od

FOLDER = Path(__file__).parent.parent / "reference"
VALUES = json.loads((FOLDER / "survey.json").read_text("utf-8"))
NHANES = od.Sampling("WTMEC2YR", strata="SDMVSTRA", cluster="SDMVPSU")
CHOLESTEROL = "HI_CHOL ~ C(race) + agecat + RIAGENDR"


@cache
def _read(name):
    return pd.read_csv(FOLDER / "survey" / f"{name}.csv")


def table(name):
    if name == "lonely":
        return _read("nhanes").query("SDMVSTRA != 75 or SDMVPSU == 1").reset_index(drop=True)
    if name == "paired":
        return _read("nhanes").query("SDMVPSU < 3").reset_index(drop=True)
    return _read(name).copy()


def table_and_design(case):
    """The table, with any replicate weights made from their clusters' factors, and its `od.Sampling`."""
    frame = table(case["table"])
    options = dict(case["sampling"])
    weights = options.pop("weights")
    if "factors" in case:
        clusters = frame.groupby(
            ["dnum"] if "dnum" in frame else ["SDMVSTRA", "SDMVPSU"], sort=False
        ).ngroup()
        factors = np.reshape(case["factors"], (-1, clusters.max() + 1)).T
        replicates = pd.DataFrame(factors[clusters] * frame[[weights]].to_numpy()).add_prefix("rep")
        frame = pd.concat([frame, replicates], axis=1)
        options["replicates"] = list(replicates)
    return frame, od.Sampling(weights, **options)
