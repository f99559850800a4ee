"""Under every link, each column of a prediction and each measure is what its name says."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal
from scipy.stats import norm
from support.models import table

import oddsmith as od

ROWS = table(600, seed=4).select("y", "stars", "age", "dose")
NEW = table(200, seed=5).select(ROWS.columns)
CURVES = {"probit": norm.cdf, "cloglog": lambda t: -np.expm1(-np.exp(t))}
STATSMODELS = {"probit": sm.families.links.Probit, "cloglog": sm.families.links.CLogLog}

pytestmark = pytest.mark.parametrize("link", CURVES)


def design(rows):
    return sm.add_constant(rows.select("age", "dose").to_numpy())


def is_event(rows):
    return (rows["y"] == "yes").to_numpy()


def test_probabilities_and_their_limits_are_those_of_statsmodels(link):
    """Newton's method makes statsmodels use the observed information."""
    reference = sm.GLM(is_event(ROWS), design(ROWS), sm.families.Binomial(STATSMODELS[link]()))
    expected = reference.fit(method="newton", tol=1e-13).get_prediction(design(NEW)).summary_frame(alpha=0.1)
    model = od.fit(ROWS, "y ~ age + dose", link=link)
    found = model.predict(NEW, interval=0.9)
    assert model.link == link
    for ours, theirs in (("probability", "mean"), ("lower", "mean_ci_lower"), ("upper", "mean_ci_upper")):
        assert_allclose(found[ours], expected[theirs], rtol=1e-6)
    assert_allclose(model.scores(NEW).probability, expected["mean"], rtol=1e-6)


@pytest.mark.parametrize("threshold", [None, 0.2, 0.8])
def test_a_threshold_is_a_probability(link, threshold):
    model = od.fit(ROWS, "y ~ age + dose", link=link)
    found = (model if threshold is None else model.decide(threshold)).predict(NEW)
    assert (found["decision"] == "yes").equals(found["probability"] >= (threshold or 0.5))


@pytest.mark.parametrize("method", [None, "logistic", "isotonic"])
def test_measures_are_those_of_the_predicted_probabilities(link, method):
    model = od.fit(ROWS, "y ~ age + dose", link=link)
    model = model if method is None else model.recalibrate(method)
    probability = model.predict(NEW)["probability"].to_numpy()
    own = np.where(is_event(NEW), probability, 1 - probability)
    found = model.measures(NEW).row(0, named=True)
    assert found["mean_log_loss"] == pytest.approx(-np.log(own).mean(), rel=1e-9)
    assert found["mean_abs_deviation"] == pytest.approx((1 - own).mean(), rel=1e-9)
    assert found["misclassification"] == pytest.approx((own < 0.5).mean())


def test_ordinal_probabilities_are_differences_of_the_curve(link):
    """As in MASS's polr, P(Y <= k) is the curve at cut k less x b."""
    model = od.fit(ROWS, "stars ~ age + dose", ordered=True, link=link)
    estimates = dict(model.coefficients().select("term", "estimate").rows())
    slopes = design(NEW)[:, 1:] @ [estimates["age"], estimates["dose"]]
    at_most = [CURVES[link](estimates[cut] - slopes) for cut in ("1|2", "2|3", "3|4")]
    expected = np.diff(at_most, axis=0, prepend=0, append=1)

    found = model.predict(NEW, interval=True)
    for label, probability in enumerate(expected, start=1):
        assert_allclose(found[f"probability_{label}"], probability, atol=1e-13)
        assert (
            found[f"probability_{label}"].is_between(found[f"lower_{label}"], found[f"upper_{label}"]).all()
        )
        assert_allclose(model.scores(NEW, label=label).probability, probability, atol=1e-13)
    assert found["decision"].to_list() == (expected.argmax(axis=0) + 1).tolist()
    assert_allclose(found["probability"], expected.max(axis=0), atol=1e-13)


def test_rows_far_in_the_tails_are_scored(link):
    model = od.fit(ROWS, "y ~ age + dose", link=link)
    found = model.predict({"age": [-1e6, -3000.0, 3000.0, 1e6], "dose": [1.0] * 4}, interval=True)
    assert found["decision"].to_list() == ["no", "no", "yes", "yes"]
    for name in ("probability", "lower", "upper"):
        assert_allclose(found[name], [0, 0, 1, 1], atol=1e-12)


def test_a_stream_is_scored_as_memory_is(link, tmp_path):
    for number, rows in enumerate(NEW.iter_slices(70)):
        rows.write_parquet(tmp_path / f"{number}.parquet")
    model = od.fit(ROWS, "y ~ age + dose", link=link).decide(0.3)
    assert_frame_equal(model.predict(tmp_path, stream=True), model.predict(NEW), check_exact=True)
    assert_frame_equal(model.measures(tmp_path, stream=True), model.measures(NEW), check_exact=True)
    assert model.confusion(tmp_path, stream=True).equals(model.confusion(NEW))
