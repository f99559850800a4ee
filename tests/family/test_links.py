"""Each link's curve against SciPy's distributions, and its derivatives and export against the curve."""

import math
import operator
from functools import cache

import numpy as np
import pytest
from scipy import integrate, stats

from oddsmith.base.graph import Node, as_node
from oddsmith.family.choose import LINKS

DISTRIBUTIONS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
CURVES = {
    **{name: (link, DISTRIBUTIONS[name]) for name, link in LINKS.items()},
    "loglog": (LINKS["cloglog"].reflected(), stats.gumbel_r),
}
USUAL = np.linspace(-6, 6, 241)
SIZES = np.array([10, 37, 40, 299, 301, 720, 800, 1e4, 1e9, 1e160, 1e300])
EXTREME = np.concatenate([-SIZES[::-1], SIZES])

every_curve = pytest.mark.parametrize(("link", "distribution"), CURVES.values(), ids=CURVES)
every_link = pytest.mark.parametrize("link", [link for link, _ in CURVES.values()], ids=CURVES)

OPERATIONS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    ">": operator.gt,
    "abs": np.abs,
    "exp": np.exp,
    "log": np.log,
    "log1p": np.log1p,
    "sqrt": np.sqrt,
    "sum": lambda *terms: sum(terms),
    "case": np.where,
    "sigmoid": stats.logistic.cdf,
}


def evaluate(make_node, values):
    @cache
    def value(node):
        if node.operation == "constant":
            return node.data
        if node.operation == "number":
            return values
        return OPERATIONS[node.operation](*map(value, node.arguments))

    with np.errstate(all="ignore"):
        return value(make_node(Node("number")))


@every_curve
def test_both_tails(link, distribution):
    np.testing.assert_allclose(link.probability(USUAL), distribution.cdf(USUAL), rtol=1e-12)
    np.testing.assert_allclose(np.exp(link.log_complement(USUAL)), distribution.sf(USUAL), rtol=1e-12)
    shares = np.array([1e-6, 0.01, 0.5, 0.9, 0.999])
    np.testing.assert_allclose(link.linear_predictor(shares), distribution.ppf(shares), rtol=1e-10)


@every_link
@pytest.mark.parametrize("side", ["event", "non_event"])
def test_derivatives(link, side):
    log_tail = link.log_probability if side == "event" else link.log_complement
    derivatives = getattr(link, f"{side}_derivatives")
    places = np.linspace(-20, 20, 161)
    above = places + 1e-6
    below = places - 1e-6
    first, second = derivatives(places)
    np.testing.assert_allclose(first, (log_tail(below) - log_tail(above)) / 2e-6, rtol=1e-6)
    by_differences = (derivatives(above)[0] - derivatives(below)[0]) / 2e-6
    np.testing.assert_allclose(second, by_differences, rtol=1e-6, atol=1e-9)


@every_link
def test_astronomical_values_give_numbers_in_order(link):
    log_odds = link.log_odds(EXTREME)
    assert np.isfinite(log_odds).all()
    assert (np.diff(log_odds) >= 0).all()
    assert link.probability(EXTREME[[0, -1]]).tolist() == [0, 1]
    for first, second in (link.event_derivatives(EXTREME), link.non_event_derivatives(EXTREME)):
        assert np.isfinite(first).all()
        assert ((second >= 0) & (second < math.inf)).all()


@every_link
def test_a_missing_value_stays_missing(link):
    missing = np.array([np.nan])
    assert np.isnan([link.probability(missing), link.log_odds(missing)]).all()


@every_link
def test_the_export_is_the_curve(link):
    places = np.concatenate([np.linspace(-35, 35, 1401), EXTREME[abs(EXTREME) < 1e100]])
    # A reflected curve serves only ordinal models, whose probabilities are differences.
    tolerance = 1e-300 if link in LINKS.values() else 3e-16
    probabilities = evaluate(link.probability_node, places)
    np.testing.assert_allclose(probabilities, link.probability(places), rtol=1e-12, atol=tolerance)
    log_odds = evaluate(link.log_odds_node, places)
    np.testing.assert_allclose(log_odds, link.log_odds(places), rtol=1e-12, atol=1e-14)


@every_link
def test_a_row_at_the_threshold_reaches_the_cut(link):
    for place in np.random.default_rng(0).normal(size=40) * 3:
        cut = link.cut_for(float(link.log_odds(np.float64(place))))
        assert place - 1e-13 < cut <= place


@every_curve
@pytest.mark.parametrize("std_dev", [0.0, 0.5, 2.5])
def test_the_average_over_a_normal_effect(link, distribution, std_dev):
    def integral(centre):
        return integrate.quad(lambda z: distribution.cdf(centre + std_dev * z) * stats.norm.pdf(z), -9, 9)[0]

    centres = np.array([-7.0, -1.5, 0.0, 0.3, 4.0])
    averaged = link.averaged(centres, np.full(5, std_dev))
    np.testing.assert_allclose(link.probability(averaged), [*map(integral, centres)], atol=1e-8)
    places = np.concatenate([centres, EXTREME])
    averaged = link.averaged(places, np.full(len(places), std_dev))
    exported = evaluate(lambda node: link.averaged_node(node, as_node(std_dev)), places)
    assert np.isfinite(averaged).all()
    np.testing.assert_allclose(exported, averaged, rtol=1e-12, atol=1e-13)


@pytest.mark.parametrize("name", LINKS)
def test_the_latent_variance(name):
    assert LINKS[name].latent_variance == pytest.approx(DISTRIBUTIONS[name].var())
