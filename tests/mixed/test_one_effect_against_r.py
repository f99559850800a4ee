"""Models with one random effect, against lme4 and ordinal::clmm."""

import json

import pytest
from support.reference import FOLDER, Case

import oddsmith as od

CASES = [Case(*item) for item in json.loads((FOLDER / "mixed.json").read_text("utf-8"))["cases"].items()]


def close(expected):
    return pytest.approx(expected, rel=1e-3, abs=1e-4)


@pytest.fixture(scope="module", params=CASES, ids=str)
def case(request):
    return request.param


@pytest.fixture(scope="module")
def model(case):
    return od.fit(case.path, case.formula, **case.arguments)


def test_estimates_and_errors(case, model):
    assert model.coefficients()["estimate"].to_list() == close(case["estimate"])
    assert model.coefficients()["std_error"].to_list() == close(case["std_error"])


def test_standard_deviation_and_its_profile(case, model):
    (row,) = model.variances().to_dicts()
    assert row["std_dev"] == close(case["std_dev"])
    if "limits" in case.values:
        assert [row["lower"], row["upper"]] == close(case["limits"])


def test_likelihoods(case, model):
    found = dict(model.effects().select("term", "statistic").rows())
    for term, statistic in dict(case["statistics"]).items():
        assert found[term] == pytest.approx(statistic, abs=1e-3)
    if "log_likelihood" in case.values:
        assert model.whole_model()["log_likelihood"][0] == pytest.approx(case["log_likelihood"], abs=1e-3)


def test_group_effects(case, model):
    found = {row["level"]: row for row in model.group_effects().to_dicts()}
    assert [found[level]["estimate"] for level in case["levels"]] == close(case["modes"])
    if "mode_errors" in case.values:
        assert [found[level]["std_error"] for level in case["levels"]] == close(case["mode_errors"])


@pytest.mark.parametrize("many", [each for each in CASES if each.arguments["nodes"] > 10], ids=str)
def test_the_default_takes_enough_nodes(many):
    model = od.fit(many.path, many.formula, **many.arguments | {"nodes": None})
    assert model.coefficients()["estimate"].to_list() == close(many["estimate"])
    assert model.coefficients()["std_error"].to_list() == close(many["std_error"])
