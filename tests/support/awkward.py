"""Simulated tables that are hard to draw: long names, many levels and labels, dates, counts, rare events."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl

REGION = "Département de résidence principale de l'emprunteur"
INCOMES = [f"Revenu annuel net du ménage déclaré en {year} (€)" for year in (2022, 2023)]
JOBS = ["Retraité", "Salarié en contrat à durée déterminée", "Salarié en contrat à durée indéterminée"]
KINDS = [
    "Customer complaint about the delivery of an order placed online",
    "Customer complaint about the invoice of an order placed online",
    "Customer complaint about the quality of an order placed online",
    "Customer question",
]
ROWS = 3_000


def loans():
    """Both incomes matter much, and of the 60 regions numbers 41 and 55 most."""
    random = np.random.default_rng(0)
    regions = random.integers(0, 60, ROWS)
    effects = random.normal(0, 0.3, 60)
    effects[[41, 55]] = -2.5, 2.5
    incomes = random.normal(size=(2, ROWS))
    logits = effects[regions] + incomes[0] - incomes[1]
    return pl.DataFrame(
        {
            "défaut": logits + random.logistic(size=ROWS) > 0,
            REGION: [f"Region {region:02d}" for region in regions],
            **dict(zip(INCOMES, 40_000 + 9_000 * incomes, strict=True)),
            "Situation professionnelle au moment de la demande": random.choice(JOBS, ROWS),
        }
    )


def complaints(labels=KINDS):
    """The first and the last label become the most probable, at the two ends of `age`."""
    random = np.random.default_rng(1)
    age = random.integers(18, 80, ROWS)
    logits = np.outer((age - 49) / 15, np.linspace(-2, 2, len(labels)))
    chosen = (logits + random.gumbel(size=logits.shape)).argmax(axis=1)
    return pl.DataFrame({"kind": np.array(labels)[chosen], "age": age, "job": random.choice(JOBS, ROWS)})


def visits():
    random = np.random.default_rng(2)
    days = random.integers(0, 700, ROWS).tolist()
    seconds = random.integers(0, 150_000, ROWS).tolist()
    return pl.DataFrame(
        {
            "rare": random.random(ROWS) < 0.01,
            "smoker": random.integers(0, 2, ROWS),
            "children": random.poisson(1.4, ROWS),
            "year": random.integers(1995, 2016, ROWS),
            "day": [date(2023, 1, 1) + timedelta(days=day) for day in days],
            "arrival": [datetime(2024, 3, 1) + timedelta(seconds=second) for second in seconds],
        }
    )
