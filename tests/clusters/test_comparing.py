"""Nested mixed and conditional models."""

import pytest
from scipy import stats
from support import reference
from support.dependent import model_of, visits

import oddsmith as od

OHIO = reference.FOLDER / "../../examples/ohio.csv"


def compared(first, second):
    return od.compare(first, second).row(0, named=True)


def log_likelihood(model):
    return model.whole_model()["log_likelihood"][0]


def test_a_fixed_term_is_tested_as_in_the_table_of_effects():
    for name, formula in [
        ("mixed", "sick ~ dose + (1 | clinic)"),
        ("conditional", "sick ~ dose + strata(block)"),
    ]:
        test = compared(od.fit(visits(), formula), model_of(name))
        effect = model_of(name).effects().row(1, named=True)
        assert test["df"] == effect["df"] == 2
        assert test["p_value"] == pytest.approx(effect["p_value"], rel=1e-3)


def test_the_whole_model_is_tested_against_one_with_its_groups():
    test = compared(od.fit(visits(), "sick ~ 1 + (1 | clinic)"), model_of("mixed"))
    whole = model_of("mixed").whole_model().row(0, named=True)
    assert (whole["df"], whole["statistic"]) == pytest.approx((3, test["statistic"]), rel=1e-4)


def test_one_variance_halves_the_p_value_even_if_the_plain_model_found_its_cluster():
    plain = od.fit(OHIO, "resp ~ age + smoke")
    mixed = od.fit(OHIO, "resp ~ age + smoke + (1 | id)")
    test = compared(mixed, plain)
    # From glm, and from glmer with 25 nodes.
    assert test["statistic"] == pytest.approx(2 * (909.9447 - 797.6484), abs=0.01)
    assert test["df"] == 1
    assert test["p_value"] == pytest.approx(stats.chi2.sf(test["statistic"], 1) / 2, rel=1e-6, abs=0)


def test_a_random_slope_is_tested_by_the_mixture_with_both_models_by_laplace(tmp_path):
    larger = od.fit(visits(), "sick ~ dose + arm + (1 + dose | clinic)")
    laplace = od.fit(visits(), "sick ~ dose + arm + (1 | clinic)", nodes=1)
    statistic = 2 * (log_likelihood(larger) - log_likelihood(laplace))
    test = compared(model_of("mixed"), larger)
    assert (test["df"], test["statistic"]) == pytest.approx((2, statistic))
    assert test["p_value"] == pytest.approx(stats.chi2.sf(statistic, [1, 2]).mean())

    model_of("mixed").save(tmp_path / "model.json")
    with pytest.raises(od.FitError, match="nodes=1"):
        od.compare(od.load(tmp_path / "model.json"), larger)


def test_a_curve_nests_its_line_in_a_mixed_model():
    assert (
        compared(model_of("mixed"), od.fit(visits(), "sick ~ poly(dose, 2) + arm + (1 | clinic)"))["df"] == 1
    )


@pytest.mark.parametrize(
    ("name", "formula", "options", "words"),
    [
        ("mixed", "sick ~ dose + (1 | rater)", {}, "not nested"),
        ("conditional", "sick ~ dose", {}, "matched sets"),
        ("conditional", "sick ~ dose + strata(clinic)", {}, "matched sets"),
        ("clustered", "sick ~ dose", {"cluster": "rater"}, "different clusters"),
        ("survey", "sick ~ dose", {}, "kinds of weight"),
        ("plain", "sick ~ dose", {"cluster": "rater"}, "different clusters"),
    ],
)
def test_models_that_have_no_test(name, formula, options, words):
    with pytest.raises(od.FitError, match=words):
        od.compare(model_of(name), od.fit(visits(), formula, **options))


def test_survey_models_are_compared_by_the_designs_f():
    weights = od.Sampling("weight", strata="region", cluster="clinic")
    test = compared(od.fit(visits(), "sick ~ dose", weights=weights), model_of("survey"))
    effect = model_of("survey").effects().row(1, named=True)
    for name in ("df", "statistic", "denominator_df", "p_value"):
        assert test[name] == pytest.approx(effect[name])
