"""A seeded table of rows that aren't independent, and a model of each kind for it."""

from functools import cache

import numpy as np
import polars as pl

import oddsmith as od

CLINICS = 40
ROWS_IN_A_SET = 5
FEW = od.Impute(3, iterations=3)


@cache
def visits(rows=600, seed=5):
    """Clinics differ in their level and in their response to the dose. Each lies in one of four regions."""
    random = np.random.default_rng(seed)
    clinic = np.arange(rows) * CLINICS // rows
    rater = random.integers(12, size=rows)
    dose = random.normal(size=rows)
    arm = random.integers(3, size=rows)
    level, response = random.multivariate_normal([0, 0], [[1.2, 0.4], [0.4, 0.6]], CLINICS).T
    latent = 0.8 * dose + 0.4 * arm - 0.5 + level[clinic] + response[clinic] * dose
    latent += random.normal(0, 0.7, 12)[rater] + random.logistic(size=rows)
    return pl.DataFrame(
        {
            "sick": (latent > 0).astype(int),
            "grade": np.digitize(latent, [-1, 1]) + 1,
            "dose": dose,
            "arm": np.array(["a", "b", "c"])[arm],
            "clinic": [f"c{each:02}" for each in clinic],
            "rater": [f"r{each}" for each in rater],
            "region": clinic // 10,
            "block": np.arange(rows) // ROWS_IN_A_SET,
            "weight": random.uniform(20, 300, rows),
        }
    )


@cache
def visits_with_gaps():
    """Every seventh row lacks its dose, and every eleventh its arm."""
    rows = visits()
    dose = rows["dose"].clone().scatter(range(6, len(rows), 7), None)
    return rows.with_columns(dose, rows["arm"].clone().scatter(range(10, len(rows), 11), None))


def table_for(name):
    return visits_with_gaps() if "imputed" in name else visits()


def new_visits():
    """Rows of known clinics, then of a new one and of none."""
    rows = visits(80, seed=6).gather_every(8)
    return rows.with_columns(rows["clinic"].scatter([7, 8, 9], ["elsewhere", "elsewhere", None]))


def arguments(name):
    """The formula and the options of each kind of model."""
    survey = od.Sampling("weight", strata="region", cluster="clinic")
    return {
        "plain": ("sick ~ dose + arm", {}),
        "Firth": ("sick ~ dose + arm", {"penalty": "firth"}),
        "penalised": ("sick ~ dose + arm", {"penalty": od.Ridge(1.0)}),
        "probit": ("sick ~ dose + arm", {"link": "probit"}),
        "clustered": ("sick ~ dose + arm", {"cluster": "clinic"}),
        "survey": ("sick ~ dose + arm", {"weights": survey}),
        "mixed": ("sick ~ dose + arm + (1 | clinic)", {}),
        "conditional": ("sick ~ dose + arm + strata(block)", {}),
        "imputed": ("sick ~ dose + arm", {"missing": FEW}),
        "imputed probit survey": ("sick ~ dose + arm", {"missing": FEW, "weights": survey, "link": "probit"}),
        "imputed ordinal clustered": (
            "grade ~ dose + arm",
            {"missing": FEW, "cluster": "clinic", "ordered": True},
        ),
        "additive": ("sick ~ s(dose) + arm", {}),
        "additive probit survey": ("sick ~ s(dose, arm)", {"weights": survey, "link": "probit"}),
        "additive multinomial clustered": ("grade ~ s(dose) + arm", {"cluster": "clinic", "ordered": False}),
        "slopes": ("sick ~ dose + arm + (1 + dose | clinic) + (1 | rater)", {}),
        "ordinal mixed": ("grade ~ dose + arm + (1 | clinic)", {"ordered": True}),
        "probit mixed": ("sick ~ dose + arm + (1 | clinic)", {"link": "probit"}),
        "ordinal survey": ("grade ~ dose + arm", {"weights": survey, "ordered": True}),
        "multinomial clustered": ("grade ~ dose + arm", {"cluster": "clinic", "ordered": False}),
        "probit clustered": ("sick ~ dose + arm", {"cluster": "clinic", "link": "probit"}),
    }[name]


def fit_afresh(name, data=None, **more):
    formula, options = arguments(name)
    return od.fit(table_for(name) if data is None else data, formula, **options | more)


@cache
def model_of(name):
    return fit_afresh(name)
