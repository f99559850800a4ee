"""What a study's tables count, what they call things, and what they refuse."""

import numpy as np
import polars as pl
import pyreadstat
import pytest
from polars.testing import assert_frame_equal
from support.dependent import arguments, fit_afresh, model_of, visits

import oddsmith as od

FIGURES = ["odds_ratio", "lower", "upper", "p_value"]


def with_gaps():
    """Rows 0 to 9 lack the outcome, 5 to 24 the dose, and 20 to 31 the arm."""
    row = pl.int_range(pl.len())
    gaps = {"sick": (0, 9), "dose": (5, 24), "arm": (20, 31)}
    return visits().with_columns(pl.when(~row.is_between(*ends)).then(name) for name, ends in gaps.items())


def ratios(table, kind):
    return (
        table.filter(pl.col("contrast") != "reference")
        .select(f"{kind}_{name}" for name in FIGURES)
        .to_numpy()
    )


@pytest.mark.parametrize("kind", ["Firth", "clustered", "ordinal survey", "multinomial clustered", "mixed"])
def test_a_crude_ratio_is_that_of_its_own_fit_to_the_same_rows(kind):
    data = with_gaps().drop_nulls("sick")
    table = fit_afresh(kind, data).crude_and_adjusted()
    formula, options = arguments(kind)
    if kind == "ordinal survey":  # Its incomplete rows still count in the design.
        options = options | {
            "weights": od.Sampling("weight", strata="region", cluster="clinic", domain="kept")
        }
        data = data.with_columns(kept=pl.col("dose").is_not_null() & pl.col("arm").is_not_null())
    else:
        data = data.drop_nulls()
    for name in ("dose", "arm"):
        alone = od.fit(data, formula.replace("dose + arm", name), **options).odds_ratios()
        assert ratios(table.filter(variable=name), "crude") == pytest.approx(
            alone[FIGURES].to_numpy(), rel=1e-5
        )


def test_a_crude_fit_keeps_the_offset_and_the_curve():
    data = visits().with_columns(exposure=pl.col("weight") / 300)
    steps = {"dose": (0, 1)}
    table = od.fit(data, "sick ~ ns(dose, 3) + arm + offset(exposure)").crude_and_adjusted(steps)
    alone = od.fit(data, "sick ~ ns(dose, 3) + offset(exposure)").odds_ratios(steps)
    assert ratios(table.filter(variable="dose"), "crude") == pytest.approx(
        alone[FIGURES].to_numpy(), rel=1e-6
    )


def test_each_level_has_its_counts_and_the_first_is_the_reference():
    table = od.fit(with_gaps(), "sick ~ dose + arm", missing="indicator").crude_and_adjusted()
    rows = with_gaps().drop_nulls("sick")
    counts = rows.group_by(pl.col("arm").fill_null("missing")).agg(pl.len(), pl.sum("sick")).sort("arm")
    arm = table.filter(variable="arm")
    assert arm["level", "n", "events"].rows() == counts.rows()
    assert arm["contrast", "crude_odds_ratio", "adjusted_odds_ratio", "adjusted_lower"].row(0) == (
        "reference",
        1,
        1,
        None,
    )
    assert table.filter(variable="dose")["level", "n"].rows() == [(None, 575), ("missing", 15)]


def test_an_interacting_indicator_is_held_at_each_of_its_values():
    data = visits().with_columns(treated=(pl.col("arm") == "c").cast(int))
    as_number = od.fit(data, "sick ~ dose * treated").crude_and_adjusted()
    assert as_number.filter(variable="dose")["at"].to_list() == ["treated = 0", "treated = 1"]
    as_factor = od.fit(data, "sick ~ dose * C(treated)").crude_and_adjusted()
    assert_frame_equal(as_number.drop("term", "contrast"), as_factor.drop("term", "contrast"))


def tables_of(model):
    return [model.characteristics(), model.crude_and_adjusted(), model.flow()]


def test_frequencies_and_counts_of_events_are_repeated_rows():
    rows = visits().select("sick", "arm", pl.col("dose").round())
    expected = tables_of(od.fit(rows, "sick ~ dose + arm"))
    counted = rows.group_by(pl.all(), maintain_order=True).len("count")
    grouped = rows.group_by("arm", "dose", maintain_order=True).agg(
        pl.sum("sick"), well=(1 - pl.col("sick")).sum()
    )
    for model in (
        od.fit(counted, "sick ~ dose + arm", weights="count"),
        od.fit(grouped, "cbind(sick, well) ~ dose + arm"),
    ):
        for found, wanted in zip(tables_of(model), expected, strict=True):
            assert_frame_equal(found.drop("group", strict=False), wanted.drop("group", strict=False))
    assert_frame_equal(od.characteristics(counted, "sick ~ dose + arm", weights="count"), expected[0])


@pytest.mark.parametrize("kind", ["plain", "survey"])
def test_streamed_rows_give_the_same_tables(kind, tmp_path):
    for number, part in enumerate(with_gaps().iter_slices(200)):
        part.write_parquet(tmp_path / f"{number}.parquet")
    streamed = tables_of(fit_afresh(kind, tmp_path, stream=True))
    for found, expected in zip(streamed, tables_of(fit_afresh(kind, with_gaps())), strict=True):
        assert_frame_equal(found, expected)


def test_the_flow_counts_each_row_once():
    data = with_gaps().with_columns(part=pl.Series(["train"] * 500 + ["test"] * 100))
    assert od.fit(data, "sick ~ log(dose + 9) + arm", split="part").flow().rows() == [
        ("in the table", None, 600, 600),
        ("missing outcome", "sick", 10, 590),
        ("test", None, 100, 490),
        ("missing predictor", None, 22, 468),
        ("missing predictor", "dose", 15, None),
        ("missing predictor", "arm", 12, None),
        ("fitted", None, 468, 468),
    ]


def test_a_survey_counts_its_rows_and_leaves_out_those_outside_its_domain():
    weights = od.Sampling("weight", cluster="clinic", domain="region < 3")
    model = od.fit(visits(), "sick ~ dose + arm", weights=weights)
    assert model.flow()["step", "n"].rows()[1:] == [("outside the domain", 150), ("fitted", 450)]
    assert_frame_equal(
        model.characteristics(), od.characteristics(visits(), "sick ~ dose + arm", weights=weights)
    )


def test_held_out_rows_are_not_described():
    data = visits().with_columns(part=pl.Series(["train"] * 400 + ["test"] * 200))
    found = od.fit(data, "sick ~ dose + arm", split="part").characteristics("arm")
    assert_frame_equal(found, od.characteristics(data.head(400), "arm ~ dose"))


def test_rows_without_a_group_get_a_column_of_their_own():
    table = od.characteristics(with_gaps(), "arm ~ weight")
    assert table["group", "n"].rows()[::4] == [("(all)", 600), ("(missing)", 12)]


def test_skewed_numbers_get_medians_unless_others_are_named():
    data = visits().select("sick", "dose", skewed=np.exp(pl.col("dose")))
    assert od.characteristics(data, "sick").filter(group="(all)")["summary"].to_list() == ["mean", "median"]
    named = od.characteristics(data, "sick", medians=["dose"])
    assert named.filter(group="(all)")["summary"].to_list() == ["median", "mean"]


@pytest.mark.parametrize(
    ("name", "write"),
    [("t.sav", pyreadstat.write_sav), ("t.dta", pyreadstat.write_dta), ("t.xpt", pyreadstat.write_xport)],
)
def test_a_file_gives_its_variable_labels(name, write, tmp_path):
    write(visits()["sick", "dose", "arm"].to_pandas(), tmp_path / name, column_labels={"dose": "Dose, mg"})
    model = od.fit(tmp_path / name, "sick ~ dose + arm")
    for table in (
        od.characteristics(tmp_path / name, "sick"),
        model.characteristics(),
        model.crude_and_adjusted(),
    ):
        assert table["label"].unique(maintain_order=True).to_list() == ["Dose, mg", "arm"]
    given = model.crude_and_adjusted(variable_labels={"arm": "Arm"})
    assert given["label"].unique(maintain_order=True).to_list() == ["Dose, mg", "Arm"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: od.characteristics(visits(), "dose"), "room for 30 groups"),
        (lambda: od.characteristics(visits(), "sick ~ dose * arm"), "single columns"),
        (lambda: od.characteristics(visits()[["sick"]], "sick"), "no column to describe|no predictor"),
        (lambda: od.characteristics(visits(), "sick ~ arm", medians=["arm"]), "no median"),
        (lambda: od.characteristics(visits(), "sick", variable_labels={"doze": "Dose"}), "doze"),
        (lambda: model_of("plain").characteristics("dose"), r"C\(dose\)"),
        (lambda: model_of("plain").characteristics("weight"), "model has no column.*od.characteristics"),
        (lambda: model_of("penalised").crude_and_adjusted(), "needs standard errors"),
        (lambda: model_of("probit").crude_and_adjusted(), "marginal effects"),
        (
            lambda: od.fit(visits()["dose", "weight"].to_numpy(), visits()["sick"]).characteristics(),
            "a matrix",
        ),
    ],
)
def test_refusals(call, words):
    with pytest.raises(od.OddsmithError, match=words):
        call()


@pytest.mark.parametrize("options", [{}, {"cluster": "clinic"}], ids=["plain", "clustered"])
def test_a_curve_alone_has_its_own_smoothness_and_no_pairs(options):
    table = od.fit(
        visits(), "sick ~ s(dose) + s(weight) + s(dose, weight) + arm", **options
    ).crude_and_adjusted("round")
    for name, term in (("dose", "s(dose)"), ("arm", "arm")):
        alone = od.fit(visits(), f"sick ~ {term}", **options).odds_ratios("round")
        assert ratios(table.filter(variable=name), "crude") == pytest.approx(
            alone[FIGURES].to_numpy(), rel=1e-5
        )


def test_given_bins_are_levels_and_searched_ones_are_refused():
    data = with_gaps().with_columns(pl.col("dose").round(1))
    table = od.fit(data, "sick ~ arm + bins(dose, edges=[-1, 0.5])").crude_and_adjusted()
    assert table.filter(variable="dose")["level"].to_list() == ["< -1", "-1 to < 0.5", ">= 0.5", "missing"]
    cut = data.with_columns(dose=(pl.col("dose") >= -1).cast(int) + (pl.col("dose") >= 0.5))
    expected = od.fit(cut, "sick ~ arm + C(dose)", missing="indicator").crude_and_adjusted()
    assert_frame_equal(table.drop(pl.col(pl.String)), expected.drop(pl.col(pl.String)))
    with pytest.raises(od.FitError, match="bins were chosen"):
        od.fit(data, "sick ~ bins(dose) + arm").crude_and_adjusted()


def test_an_imputed_model_counts_observed_values_and_pools_its_crude_ratios():
    model = od.fit(with_gaps(), "sick ~ dose + arm", missing=od.Impute(4))
    dose = model.crude_and_adjusted().row(0, named=True)
    assert (dose["n"], model.flow()["n"][-1]) == (575, 590)
    tables = model.completed_tables().partition_by("imputation")
    slopes = [od.fit(table, "sick ~ dose").coefficients()["estimate"][1] for table in tables]
    assert dose["crude_odds_ratio"] == pytest.approx(np.exp(np.mean(slopes)), rel=1e-6)
    assert_frame_equal(
        model.characteristics(), od.characteristics(with_gaps().drop_nulls("sick"), "sick ~ dose + arm")
    )


def test_columns_that_share_a_label_are_told_apart(tmp_path):
    labels = {"dose": "Baseline", "weight": "Baseline", "arm": "Arm"}
    rows = visits()["sick", "dose", "weight", "arm"].to_pandas()
    pyreadstat.write_sav(rows, tmp_path / "t.sav", column_labels=labels)
    model = od.fit(tmp_path / "t.sav", "sick ~ .")
    for table in (od.characteristics(tmp_path / "t.sav", "sick"), model.crude_and_adjusted()):
        assert set(table["label"]) == {"Baseline (dose)", "Baseline (weight)", "Arm"}
    assert set(od.characteristics(tmp_path / "t.sav", "sick ~ dose")["label"]) == {"Baseline"}


def test_a_formula_without_a_left_side_makes_no_groups():
    table = od.characteristics(visits(), " ~ dose + C(sick)")
    assert table["variable", "group"].unique(maintain_order=True).height == 2
    assert table["mean"][0] == pytest.approx(visits()["dose"].mean())
    assert table["n"][2] == visits()["sick"].sum()
