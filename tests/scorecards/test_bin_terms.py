"""`bins()` in formulas: given edges, other terms beside it, and what is refused."""

import numpy as np
import polars as pl
import pytest
from support.awkward_rows import awkward_rows
from support.scale import assert_same

import oddsmith as od


def terms(formula):
    return (
        od.fit(awkward_rows().select("y", "age", "job", "debt"), f"y ~ {formula}").effects()["term"].to_list()
    )


@pytest.mark.parametrize(
    ("outcome", "options"),
    [("y", {}), ("y", {"link": "probit"}), ("grade", {}), ("grade", {"ordered": True})],
)
def test_given_edges_are_a_factor_with_all_its_tests(outcome, options):
    band = pl.sum_horizontal(pl.col("income") >= 15, pl.col("income") >= 25, ignore_nulls=False)
    table = awkward_rows().with_columns(band="band " + band.fill_null(3).cast(pl.String))
    found = od.fit(table, f"{outcome} ~ owner + bins(income, edges=[15, 25])", **options)
    expected = od.fit(table, f"{outcome} ~ owner + band", **options)
    for name in ("coefficients", "effects", "marginal_effects", *["odds_ratios"] * ("link" not in options)):
        figures = (getattr(model, name)().select(pl.col(pl.Float64)) for model in (found, expected))
        assert_same(*figures, 1e-6)


def test_odds_ratios_name_their_bins():
    model = od.fit(awkward_rows(), "y ~ bins(income, edges=[15, 25])")
    contrasts = ["15 to < 25 vs < 15", ">= 25 vs < 15", "missing vs < 15"]
    assert model.odds_ratios()["contrast"].to_list() == contrasts
    assert all(contrast in str(model) for contrast in contrasts)


def test_searched_bins_have_no_p_values(tmp_path):
    fitted = od.fit(awkward_rows(), "y ~ bins(debt) + owner")
    fitted.save(tmp_path / "model.json")
    for model in (fitted, od.load(tmp_path / "model.json")):
        for table in (model.coefficients(), model.odds_ratios(), model.effects(), model.whole_model()):
            assert table["p_value"].count() == 0
        assert model.whole_model()["aicc"][0] is None
        with pytest.raises(od.FitError, match="bins were chosen to fit these rows"):
            model.predict(awkward_rows(), interval=True)
    with pytest.raises(od.OddsmithError, match="binned by a search"):
        od.compare(od.fit(awkward_rows(), "y ~ owner"), fitted)


def test_one_binned_column_predicts_its_bins_own_rates():
    model = od.fit(awkward_rows(), "y ~ bins(income)")
    rates = model.scorecard()["event_rate"].sort()
    assert model.predict(awkward_rows())["probability"].unique().sort().to_numpy() == pytest.approx(rates)


def test_what_training_lacked_scores_as_the_average_and_says_so():
    table = awkward_rows()
    for term, value in (("bins(debt)", None), ("bins(town)", "nowhere"), ("bins(town)", None)):
        predictions = od.fit(table, f"y ~ {term}").predict({"debt": [value], "town": [value]})
        assert predictions["probability"][0] == pytest.approx(table["y"].mean())
        assert "average" in predictions["problem"][0]


def test_rows_with_gaps_can_still_be_dropped():
    model = od.fit(awkward_rows(), "y ~ bins(income) + bins(job)", missing="drop")
    incomplete = awkward_rows().select(pl.any_horizontal(pl.col("income", "job").is_null())).to_series()
    for each in (model, model.to_points()):
        assert "missing" not in each.scorecard()["bin"]
        assert each.predict(awkward_rows())["probability"].is_null().to_list() == incomplete.to_list()


def test_the_dot_yields_to_what_is_written_out():
    assert terms("bins(.) - job") == ["bins(age)", "bins(debt)"]
    assert terms("bins(.) - bins(job) + age") == ["age", "bins(debt)"]
    assert terms(". + bins(age)") == ["bins(age)", "job", "debt"]
    assert terms("bins(.) + s(age)") == ["bins(job)", "bins(debt)", "s(age)"]
    assert terms("s(.) + bins(age)") == ["bins(age)", "s(job)", "s(debt)"]
    card = od.fit(awkward_rows(), "y ~ bins(.) - grade + bins(age, edges=[40])").scorecard()
    assert card.filter(term="age")["bin"].to_list() == ["< 40", ">= 40", "missing"]


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ bins(age) * job", "in an interaction"),
        ("y ~ bins(age) + age:job", "in another term"),
        ("y ~ bins(age) + log(age)", "in another term"),
        ("y ~ bins(age) + (age | town)", "in another term"),
        ("y ~ age + (bins(debt) | town)", "random slope"),
        ("y ~ bins(age) + bins(age, most=3)", "twice"),
        ("y ~ bins(log(age))", "not a column"),
        ("y ~ bins(age, 5)", "most=4"),
        ("y ~ bins(age, edges=[40, 30])", "don't rise"),
        ("y ~ bins(age, edges=[30, 100])", "No training row has age >= 100"),
        ("y ~ bins(age, edges=[30], least=0.1)", "no use"),
        ("y ~ bins(opened, edges=[30])", "not a date"),
        ("y ~ bins(., edges=[30])", "without edges"),
        ("y ~ bins(job, edges=[1])", "has levels"),
        ('y ~ bins(C(job, reference="cook"), monotone="up")', "out of the order"),
        ('y ~ bins(age, monotone="flat")', '"up", "down"'),
        ("y ~ bins(age, least=5)", "share of the rows"),
        ("y ~ bins(age, most=51)", "limit is 50"),
        ("grade ~ bins(age)", "two labels"),
        ("y ~ bins(age) + (1 | town)", "in groups"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(od.OddsmithError, match=message):
        od.fit(awkward_rows(), formula)


def test_a_few_missing_values_move_no_score():
    table = awkward_rows().with_columns(
        debt=pl.when(pl.col("y") & (pl.int_range(pl.len()) < 20)).then(None).otherwise("debt")
    )
    model = od.fit(table, "y ~ bins(debt)")
    assert model.scorecard().filter(bin="missing")["event_rate", "woe"].row(0) == (1.0, None)
    assert model.predict({"debt": [np.nan]})["probability"][0] == pytest.approx(table["y"].mean(), abs=0.01)
