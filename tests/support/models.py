"""Seeded tables, and a model of each kind, for the tests of scoring, the model file and exports."""

from datetime import date, datetime, timedelta
from functools import cache

import numpy as np
import polars as pl

import oddsmith as od

SITES = ["north", "South", "Zürich", 'O\'Neil "Jr"', "</script><!-- */ \\ %s {0}"]
INCOME = 'it\'s "net" incôme'

EVERYTHING = (
    f"y ~ poly(age, 3) + ns(dose, 3) + site * `{INCOME}` + C(grade) * smoker + seen + stamp + log(size)"
    " + sqrt(dose):poly(size, 2, raw=TRUE):smoker + I(age / size > 20) + I(count / 4 + smoker * dose ^ 1.5)"
    " + I(log10(size) * log2(dose) - log1p(count) + abs(count - 3) * exp(-dose / 9) + 2 ^ (dose / 5))"
    " + I(count != 2) + serial + offset(exposure)"
)
FITS = {
    "everything": (EVERYTHING, {}),
    "indicator": (EVERYTHING, {"missing": "indicator"}),
    "guarantee": ("y ~ age + site + dose + seen", {"split": (0.6, 0.2, 0.2), "missing": "indicator"}),
    "firth": ("flag ~ age + site + dose", {"penalty": "firth"}),
    "ridge": ("y ~ age + site + dose + count", {"penalty": "ridge"}),
    "lasso": ("y ~ age + site + dose + count + size", {"penalty": od.Lasso(12)}),
    "multinomial": ("kind ~ age + site * dose + C(grade)", {}),
    "costs": ("kind ~ age + site + dose", {}),
    "ordinal": ("stars ~ ns(age, 2) + site + dose + offset(exposure)", {"ordered": True}),
    "group": ("y ~ pixel + age + far", {}),
    "stepwise": ("y ~ age + site + dose + count + size", {}),
    "logistic": ("y ~ age + site + dose", {}),
    "isotonic": ("y ~ age + site + dose", {}),
    "review": ("y ~ 0 + site + age + dose + I(2 * age)", {}),
}
LINKED_FITS = {
    "probit": ("y ~ age + site + dose", {"link": "probit", "split": (0.6, 0.2, 0.2), "missing": "indicator"}),
    "cloglog": ("stars ~ ns(age, 2) + site + dose + offset(exposure)", {"ordered": True, "link": "cloglog"}),
}
EVERY_FIT = FITS | LINKED_FITS


def table(rows, seed, holes=0.0):
    """`holes` is the share of missing values in some of the columns."""
    random = np.random.default_rng(seed)
    age, dose = random.integers(18, 80, rows), random.gamma(2, 2, rows) + 0.1
    site, pixel = random.integers(len(SITES), size=rows), random.integers(256, size=(rows, 2, 3))
    score = (age - 50) / 15 + (dose - 4) / 3 + (site - 2) / 2 + (pixel[:, 0, 0] - 128) / 200
    latent = score + random.logistic(size=rows)
    frame = pl.DataFrame(
        {
            "y": np.where(latent > 0.5, "yes", "no"),
            "flag": latent > 2,
            "stars": np.digitize(latent, [-1.5, 0, 1.5]) + 1,
            "kind": np.array(["cat", "dog's", "émeu"])[
                (np.outer(score, [0, 0.5, -0.7]) + random.gumbel(size=(rows, 3))).argmax(1)
            ],
            "age": age,
            "dose": dose,
            "size": random.uniform(0.5, 5, rows).astype(np.float32),
            "count": random.poisson(3, rows),
            INCOME: random.normal(3000, 900, rows).round(2),
            "site": np.array(SITES)[site],
            "grade": random.choice([1, 2.5, 10], rows),
            "smoker": random.random(rows) < 0.4,
            "seen": [date(2023, 1, 1) + timedelta(int(days)) for days in random.integers(700, size=rows)],
            "stamp": [
                datetime(2024, 2, 29) + timedelta(seconds=float(each))
                for each in random.uniform(0, 4e5, rows)
            ],
            "serial": 1e12 + random.normal(size=rows),
            "exposure": random.normal(size=rows) / 4,
            "pixel": pixel.astype(np.uint8),
            "far": 1e9 + random.normal(size=(rows, 2)),
        }
    )
    gaps = [
        frame[name].scatter(np.flatnonzero(random.random(rows) < holes), None)
        for name in ("age", "dose", "site", "grade", "smoker", "seen")
    ]
    return frame.with_columns(gaps)


def training():
    return table(900, seed=1, holes=0.04)


@cache
def fitted(name):
    formula, options = EVERY_FIT[name]
    model = od.fit(training(), formula, **options)
    if name in ("logistic", "isotonic"):
        return model.decide("max f1").recalibrate(name)
    if name in ("guarantee", "probit"):
        return model.decide("recall >= 0.8", confidence=0.9)
    if name == "review":
        return model.decide("recall >= 0.8, fpr <= 0.05", data=training())
    if name == "stepwise":
        return model.stepwise()
    if name == "costs":
        return model.decide("cost cat->émeu=6, *->dog's=2")
    return model.decide("max youden", data=training()) if model.kind == "binary" else model


def awkward():
    """New rows: sound ones, then copies of the first with one troublesome value each."""
    sound = table(40, seed=2)
    troubles = {
        "age": [None, 0, -4000, 10**9],
        "dose": [None, float("nan"), 0.0, -1.0, 5e-324, 1e-200, 900.0, 1e5, float("inf")],
        "size": [None, 0.0, -2.0],
        "count": [None, -1, -5],
        INCOME: [None, 1e200, -1e300, 1e-310],
        "site": [
            None,
            "",
            "nowhere",
            "NORTH",
            "south",
            "ZÜRICH",
            "Zu\u0308rich",
            "N/A",
            "unknown",
            "constructor",
        ],
        "grade": [None, 3.0, float("nan")],
        "smoker": [None],
        "seen": [None, date(1900, 1, 1)],
        "stamp": [None],
        "exposure": [None, 800.0, -800.0],
        "far": [[1e9, float("nan")]],
    }
    changed = [
        sound.head(1).with_columns(pl.Series(name, [value], dtype=sound[name].dtype))
        for name, values in troubles.items()
        for value in values
    ]
    return pl.concat([sound, *changed])
