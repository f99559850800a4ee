"""Small tables, where terms share their strengths. The truth of each simulation is known."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import oddsmith as od
from oddsmith.estimators.additive import estimator

EVERYTHING = "y ~ s(.) + pairs()"
NEW_ROWS = 1500


def expected_measures(formula, rows, truth, columns, seeds):
    """The mean AUC and log loss in new rows, given those rows' true probabilities."""
    found = []
    for seed in range(seeds):
        random = np.random.default_rng([seed, rows])
        values = random.normal(size=(rows + NEW_ROWS, columns)) + 0.4 * random.normal(
            size=(rows + NEW_ROWS, 1)
        )
        risks = expit(truth(values, random))
        table = pl.DataFrame(values).with_columns(y=random.random(len(risks)) < risks)
        predicted = od.fit(table[:rows], formula).predict(table[rows:])["probability"].to_numpy()
        _, ranks = np.unique(predicted, return_inverse=True)
        events, others = np.bincount(ranks, risks[rows:]), np.bincount(ranks, 1 - risks[rows:])
        auc = events @ (others.cumsum() - others / 2) / events.sum() / others.sum()
        losses = -risks[rows:] * np.log(predicted) - (1 - risks[rows:]) * np.log1p(-predicted)
        found.append((auc, losses.mean()))
    return np.mean(found, axis=0)


def equal_lines(values, random):
    return values @ random.choice([-0.5, 0.5], values.shape[1])


def unequal_lines(values, random):
    return values @ random.normal(0, 0.5, values.shape[1])


@pytest.mark.parametrize("truth", [equal_lines, unequal_lines])
@pytest.mark.parametrize("rows", [60, 300])
def test_a_small_table_of_lines_is_predicted_as_well_as_by_a_plain_fit(rows, truth):
    (auc, loss), (plain_auc, plain_loss) = (
        expected_measures(formula, rows, truth, 8, 15) for formula in (EVERYTHING, "y ~ .")
    )
    assert auc > plain_auc - 0.002
    assert loss < 1.002 * plain_loss


def test_many_faint_terms_beside_a_curve_gain_from_sharing(monkeypatch):
    def truth(values, random):
        return 1.5 * np.sin(2 * values[:, 0]) + values[:, 1:] @ random.choice([-0.2, 0.2], 11)

    _, shared = expected_measures(EVERYTHING, 500, truth, 12, 8)
    monkeypatch.setattr(estimator, "with_shared_strengths", lambda smoother, draft: smoother)
    _, apart = expected_measures(EVERYTHING, 500, truth, 12, 8)
    assert shared < apart


def test_a_table_of_noise_gets_about_the_base_rate():
    _, loss = expected_measures(EVERYTHING, 2000, lambda values, random: 0 * values[:, 0], 10, 5)
    _, plain_loss = expected_measures("y ~ .", 2000, lambda values, random: 0 * values[:, 0], 10, 5)
    assert loss - np.log(2) < (plain_loss - np.log(2)) / 2
