"""Internal validation after imputation, against the figures in a large new sample."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import oddsmith as od

SLOPES = np.array([0.6, 0.4, 0.3, 0, 0, 0, 0, 0])


def patients(random, count):
    numbers = random.normal(size=(count, len(SLOPES)))
    return numbers, (random.random(count) < expit(numbers @ SLOPES)).astype(int)


def with_gaps(random, count):
    numbers, died = patients(random, count)
    numbers[:, :2][random.random((count, 2)) < 0.2 + 0.2 * died[:, None]] = np.nan
    return pl.DataFrame(numbers).fill_nan(None).with_columns(died=died)


@pytest.mark.slow
def test_the_corrected_auc_is_that_of_new_rows():
    random = np.random.default_rng(0)
    numbers, died = patients(random, 10_000)
    errors = []
    for seed in range(30):
        model = od.fit(with_gaps(random, 120), "died", missing=od.Impute(5, iterations=4), seed=seed)
        auc = model.validate(10, seed=seed).row(0, named=True)
        truth = roc_auc_score(died, numbers @ model.coefficients()["estimate"].to_numpy()[1:])
        errors.append([auc["apparent"] - truth, auc["corrected"] - truth])
    apparent, corrected = np.mean(errors, axis=0)
    assert apparent > 0.06
    assert abs(corrected) < 0.03


@pytest.mark.parametrize("design", [{}, {"cluster": "ward"}, {"weights": "weight"}, {"split": (75, 25)}])
def test_the_apparent_figures_are_the_means_over_the_completed_tables(design):
    random = np.random.default_rng(1)
    table = with_gaps(random, 300).with_columns(ward=np.arange(300) // 5, weight=random.uniform(1, 4, 300))
    model = od.fit(table, "died ~ column_0 + column_1 + column_2", missing=od.Impute(3), **design)
    validated = model.validate(10)
    assert validated["apparent"][0] == pytest.approx(model.measures()["auc"][0])
    assert validated["resamples"].to_list() == [10] * 6
    assert validated.equals(model.validate(10))
