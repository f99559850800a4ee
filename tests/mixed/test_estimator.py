"""The mixed estimator on awkward tables, by every route, and what it refuses."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support.reference import FOLDER

import oddsmith as od

FORMULA = "y ~ x + arm + (1 | g)"


def table(groups=40, size=8, std_dev=1.0, seed=0):
    random = np.random.default_rng(seed)
    codes = np.repeat(np.arange(groups), size)
    x, z = random.normal(size=(2, len(codes)))
    latent = x + random.normal(0, std_dev, groups)[codes] + random.logistic(size=len(codes))
    arm = random.choice(["a", "b", "c"], len(codes))
    grade = np.digitize(latent, [-1, 0.3, 1.5])
    return pd.DataFrame(
        {"y": (latent > 0.3).astype(int), "grade": grade, "x": x, "z": z, "arm": arm, "g": codes}
    )


def numbers(model):
    estimates = model.coefficients().select("estimate", "std_error").to_numpy().ravel()
    return np.r_[estimates, model.variances().select("std_dev", "lower", "upper").to_numpy().ravel()]


def statistics(model):
    return dict(model.effects().select("term", "statistic").rows())


def kinds(model):
    return [note.kind for note in model.notes]


@pytest.mark.parametrize("formula", [FORMULA, "grade ~ x + (1 | g)"])
def test_weights_are_repeated_rows(formula):
    rows = table().assign(count=lambda rows: 1 + np.arange(len(rows)) % 3)
    ordered = True if formula.startswith("grade") else None
    weighted = od.fit(rows, formula, weights="count", ordered=ordered)
    repeated = od.fit(rows.loc[rows.index.repeat(rows["count"])], formula, ordered=ordered)
    assert numbers(weighted) == pytest.approx(numbers(repeated), rel=1e-4)


@pytest.mark.parametrize("formula", [FORMULA, "y ~ x + (1 + x | g)"])
@pytest.mark.parametrize("route", ["streamed", "dask"])
def test_every_route_agrees(route, formula, tmp_path):
    rows = table()
    if route == "dask":
        model = od.fit(dd.from_pandas(rows, npartitions=2, sort=False), formula)
    else:
        for part, own in rows.groupby(rows["g"] % 2):
            own.to_parquet(tmp_path / f"{part}.parquet")
        model = od.fit(tmp_path, formula, stream=True)
    expected = od.fit(rows, formula)
    for column in ("estimate", "std_error"):
        assert model.coefficients()[column].to_list() == pytest.approx(
            expected.coefficients()[column], rel=1e-4
        )
        assert model.group_effects()[column].to_list() == pytest.approx(
            expected.group_effects()[column], abs=1e-4
        )


@pytest.mark.parametrize("formula", ["y ~ x + (1 | g)", "y ~ x + (1 + x | g)"])
def test_units_and_origin_change_nothing(formula):
    rows = table()
    plain = od.fit(rows, formula)
    moved = od.fit(rows.assign(x=rows["x"] * 1e5 + 1.7e9), formula)
    assert moved.coefficients()["statistic"][1] == pytest.approx(
        plain.coefficients()["statistic"][1], rel=1e-4
    )
    assert statistics(moved) == pytest.approx(statistics(plain), abs=1e-3)


@pytest.mark.parametrize("nodes", [None, 1, 3])
def test_a_variance_of_zero_is_a_result(nodes):
    one = table(groups=1, size=30)
    rows = pd.concat([one.assign(g=group) for group in range(8)])
    model = od.fit(rows, FORMULA, nodes=nodes)
    plain = od.fit(rows, "y ~ x + arm", cluster=False)
    (row,) = model.variances().to_dicts()
    assert row["std_dev"] == row["lower"] == 0 < row["upper"] < 1
    assert "singular" in kinds(model)
    assert not model.group_effects()["estimate"].to_numpy().any()
    for column in ("estimate", "std_error"):
        assert model.coefficients()[column].to_list() == pytest.approx(plain.coefficients()[column], rel=1e-4)


@pytest.mark.parametrize("nodes", [None, 1])
def test_a_refit_finds_the_variance_that_its_term_explained(nodes):
    one = table(groups=1, size=30)
    shifted = one.assign(y=(one["grade"] > 0).astype(int))
    rows = pd.concat([(shifted if group % 2 else one).assign(g=group, side=group % 2) for group in range(8)])
    rows = pd.concat([rows] * 3)
    model = od.fit(rows, "y ~ side + (1 | g)", nodes=nodes)
    smaller = od.fit(rows, "y ~ 1 + (1 | g)", nodes=nodes)
    assert model.variances()["std_dev"][0] == 0 < smaller.variances()["std_dev"][0]
    gain = model.whole_model()["log_likelihood"][0] - smaller.whole_model()["log_likelihood"][0]
    assert statistics(model)["side"] == pytest.approx(2 * gain, abs=1e-3)


def test_an_aliased_column_is_dropped():
    rows = table().assign(twice=lambda rows: 2 * rows["x"])
    model = od.fit(rows, "y ~ x + arm + twice + (1 | g)")
    expected = od.fit(rows, FORMULA)
    assert "aliased" in kinds(model)
    assert model.coefficients()["estimate"].to_list() == pytest.approx(
        [*expected.coefficients()["estimate"], None]
    )
    assert statistics(model)["x"] is None
    assert statistics(model)["arm"] == pytest.approx(statistics(expected)["arm"], abs=1e-4)


def test_a_near_copy_keeps_its_digits():
    rows = table().assign(near=lambda rows: rows["x"] + 1e-7 * rows["z"])
    model = od.fit(rows, "y ~ x + near + (1 | g)")
    expected = od.fit(rows, "y ~ x + z + (1 | g)")
    assert model.coefficients()["statistic"][2] == pytest.approx(
        expected.coefficients()["statistic"][2], rel=1e-3
    )
    assert statistics(model)["near"] == pytest.approx(statistics(expected)["z"], abs=1e-3)


@pytest.mark.parametrize("term", ["arm", "z"])
def test_separation_is_named(term):
    rows = table()
    if term == "arm":
        rows.loc[rows["arm"] == "c", "y"] = 0
    else:
        rows["z"] = rows["z"].abs() * (2 * rows["y"] - 1)
    model = od.fit(rows, "y ~ x + z + arm + (1 | g)")
    (note,) = [note for note in model.notes if note.kind == "separation"]
    assert note.columns == (term,)
    assert model.coefficients()["estimate"].abs().max() < 12
    assert statistics(model)[term] > 20


def test_a_huge_variance_is_pointed_out():
    rows = table()
    rows["y"] = (rows["x"] > (rows["g"] - 20) / 12).astype(int)
    assert "huge_variance" in kinds(od.fit(rows, "y ~ x + (1 | g)", nodes=1))


@pytest.mark.parametrize("terms", ["(1 | g) + (1 | copy)", "(1 + odd | g)"])
def test_variances_that_cannot_be_told_apart_are_pointed_out(terms):
    rows = table().assign(copy=lambda rows: rows["g"], odd=lambda rows: rows["g"] % 2)
    assert "confounded_variances" in kinds(od.fit(rows, f"y ~ x + {terms}"))


def test_thresholds_come_from_refits_in_folds():
    model = od.fit(table(), FORMULA).decide("max f1")
    assert model.predict(table(seed=1))["decision"].n_unique() == 2


def test_a_tall_table_has_the_same_answer_without_its_short_cuts(monkeypatch):
    rows = table(groups=9000, size=10, std_dev=0.6)
    quick = numbers(od.fit(rows, FORMULA))
    monkeypatch.setattr("oddsmith.estimators.mixed.problem._FEWEST_COMPILED_ROWS", len(rows) + 1)
    monkeypatch.setattr("oddsmith.estimators.mixed.rows._FEWEST_SAMPLED_GROUPS", len(rows))
    assert quick == pytest.approx(numbers(od.fit(rows, FORMULA)), rel=1e-4, abs=1e-6)


def test_separation_is_named_in_an_ordinal_model():
    rows = table()
    rows.loc[rows["arm"] == "c", "grade"] = 0
    model = od.fit(rows, "grade ~ x + arm + (1 | g)", ordered=True)
    assert "separation" in kinds(model)
    assert model.coefficients()["estimate"].abs().max() < 12


def test_a_profile_leaves_a_perfect_correlation():
    """The limit is where a general optimiser, over both standard deviations and the correlation, puts it."""
    model = od.fit(FOLDER / "data" / "bacteria.csv", "y ~ week + (1 + week | ID)", event="y")
    assert model.variances()["upper"][1] == pytest.approx(0.6676, abs=5e-4)


def test_few_groups_are_pointed_out():
    assert "few_groups" in kinds(od.fit(table(groups=4, size=40), FORMULA))
    assert "few_groups" not in kinds(od.fit(table(groups=5, size=40), FORMULA))


def test_very_unequal_groups_get_more_nodes():
    rows = table(groups=150, size=4, std_dev=5)
    model = od.fit(rows, FORMULA)
    assert numbers(model) == pytest.approx(numbers(od.fit(rows, FORMULA, nodes=201)), rel=2e-3)


def test_the_intraclass_correlation_follows_the_link():
    for link, latent in {"logit": np.pi**2 / 3, "probit": 1, "cloglog": np.pi**2 / 6}.items():
        (row,) = od.fit(table(), FORMULA, link=link).variances().to_dicts()
        assert row["icc"] == pytest.approx(row["std_dev"] ** 2 / (row["std_dev"] ** 2 + latent))


def test_walds_limits_are_near_the_profiles_where_they_replace_them(monkeypatch):
    rows = table(groups=300, size=10)
    profiled = numbers(od.fit(rows, FORMULA))
    monkeypatch.setattr("oddsmith.estimators.mixed.variances._MOST_PROFILED_ROWS", 0)
    wald = numbers(od.fit(rows, FORMULA))
    assert wald[-1] != profiled[-1]
    assert wald == pytest.approx(profiled, rel=0.01)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("grade ~ x + (1 | g)", {}, "4 labels in no order"),
        (FORMULA, {"penalty": "ridge"}, "takes none"),
        (FORMULA, {"nodes": 0}, "whole number from 1"),
        (FORMULA, {"nodes": 2.5}, "whole number from 1"),
        ("y ~ x + (1 + x | g)", {"nodes": 9}, "one random effect for each row"),
        ("y ~ x + (1 | same)", {}, "at least two"),
        ("y ~ x + (1 | row)", {}, "has one row"),
        ("odd ~ x + (1 | g)", {}, "never varies within a group of g"),
        ("y ~ x + (1 + same | g)", {}, "slope of same"),
        ("ahead ~ x + (1 | g)", {}, "grows without limit"),
    ],
)
def test_refusals(formula, options, words):
    rows = table()
    ahead = (rows["x"] > (rows["g"] - 20) / 12).astype(int)
    rows = rows.assign(same=1, row=np.arange(len(rows)), odd=rows["g"] % 2, ahead=ahead)
    with pytest.raises(od.OddsmithError, match=words):
        od.fit(rows, formula, **options)
