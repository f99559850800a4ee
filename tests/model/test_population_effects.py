"""A mixed model's marginal effects, against a likelihood and a delta method that are written out here."""

import numpy as np
import polars as pl
import pytest
from scipy import special
from support.dependent import model_of, visits

import oddsmith as od

POINTS, WEIGHTS = special.roots_hermitenorm(80)
WEIGHTS = WEIGHTS / WEIGHTS.sum()


def label_probabilities(curve, parameters, rows):
    """(labels, rows, points), from the cuts, three slopes and the standard deviation."""
    *cuts, dose, second, third, std_dev = parameters
    arm = rows["arm"].to_numpy()
    fixed = dose * rows["dose"].to_numpy() + second * (arm == "b") + third * (arm == "c")
    below = curve(np.array([-np.inf, *cuts, np.inf])[:, None, None] - fixed[:, None] - std_dev * POINTS)
    return np.diff(below, axis=0)


def derivatives(function, parameters, step=1e-4):
    steps = step * np.eye(len(parameters))
    return np.array([function(parameters + each) - function(parameters - each) for each in steps]) / (
        2 * step
    )


@pytest.mark.parametrize(
    ("name", "curve"),
    [("mixed", special.expit), ("probit mixed", special.ndtr), ("ordinal mixed", special.expit)],
)
def test_effects_and_their_errors_allow_for_the_variance(name, curve):
    model = model_of(name)
    rows = visits()
    is_ordinal = model.kind == "ordinal"
    labels = rows["grade"].to_numpy() - 1 if is_ordinal else rows["sick"].to_numpy()
    estimates = dict(model.coefficients().select("term", "estimate").iter_rows())
    slopes = [estimates.pop(term) for term in ("dose", "arm[b]", "arm[c]")]
    cuts = [value if is_ordinal else -value for value in estimates.values()]
    parameters = np.array([*cuts, *slopes, model.variances()["std_dev"].item()])

    def loss(parameters):
        own = label_probabilities(curve, parameters, rows)[labels, np.arange(len(rows))]
        by_clinic = own.reshape(rows["clinic"].n_unique(), -1, len(POINTS)).prod(axis=1)
        return -np.log(by_clinic @ WEIGHTS).sum()

    def effects(parameters):
        def mean(**changes):
            averaged = label_probabilities(curve, parameters, rows.with_columns(**changes)) @ WEIGHTS
            return averaged.mean(axis=1)[0 if is_ordinal else 1 :]

        slope = (mean(dose=pl.col("dose") + 1e-4) - mean(dose=pl.col("dose") - 1e-4)) / 2e-4
        changes = [mean(arm=pl.lit(arm)) - mean(arm=pl.lit("a")) for arm in "bc"]
        return np.transpose([slope, *changes]).ravel()

    covariance = np.linalg.inv(derivatives(lambda each: derivatives(loss, each), parameters))
    gradients = derivatives(effects, parameters)
    table = model.marginal_effects()
    assert table["estimate"].to_numpy() == pytest.approx(effects(parameters), abs=1e-7)
    errors = np.sqrt(np.diag(gradients.T @ covariance @ gradients))
    assert table["std_error"].to_numpy() == pytest.approx(errors, rel=1e-3)


def test_with_two_groupings_and_many_levels_they_are_changes_in_the_predictions_for_new_groups():
    rows = visits().with_columns(high=(pl.col("weight") > 150).cast(int))
    model = od.fit(rows, "sick ~ dose + high + rater + (1 | clinic) + (1 | block)", link="cloglog")

    def mean(**changes):
        return model.predict(rows.drop("clinic", "block").with_columns(**changes))["probability"].mean()

    estimates = dict(model.marginal_effects().select("term", "estimate").iter_rows())
    assert estimates["high"] == pytest.approx(mean(high=1) - mean(high=0), abs=1e-6)
    expected = mean(rater=pl.lit("r7")) - mean(rater=pl.lit("r0"))
    assert estimates["rater[r7]"] == pytest.approx(expected, abs=1e-6)


def test_without_any_variance_they_are_the_plain_models():
    rows = visits().with_columns(half=pl.int_range(600) % 2)
    model = od.fit(rows, "sick ~ dose + arm + (1 | half)")
    assert model.variances()["std_dev"].item() == 0
    for column in ("estimate", "std_error"):
        expected = model_of("plain").marginal_effects()[column].to_numpy()
        assert model.marginal_effects()[column].to_numpy() == pytest.approx(expected, rel=1e-5)


def test_random_slopes_are_refused():
    with pytest.raises(od.OddsmithError, match="random slope"):
        model_of("slopes").marginal_effects()
