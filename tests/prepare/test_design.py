"""Declaring weights, clusters and surveys, and the defaults where nothing is declared."""

from operator import add

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from support.scale import assert_same, write_parts

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.api.scores import labelled_of
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare
from oddsmith.sampling.design import INDEPENDENT

SHARES = (60, 20, 20)
every_route = pytest.mark.parametrize("route", ["memory", "streamed", "dask"])


def survey(rows=600):
    """Five strata, each with clusters that are named 1, 2 and 3."""
    random = np.random.default_rng(0)
    x = random.normal(size=rows)
    stratum = random.integers(0, 5, rows)
    return pl.DataFrame(
        {
            "y": (x + random.logistic(size=rows) > 0).astype(int),
            "x": x,
            "job": random.choice(["a", "b", "c"], rows),
            "w": random.uniform(1, 9, rows),
            "stratum": stratum,
            "psu": random.integers(1, 4, rows),
            "size": 10 + 10 * stratum,
        }
    )


def visits():
    return survey().select("y", "x", patient_id=np.arange(600) // 4)


def prepare_by(route, table, folder, target, **options):
    data = table
    reading = {}
    if route == "streamed":
        data = write_parts(table, folder / "parts")
        reading = {"stream": True}
    elif route == "dask":
        data = dd.from_pandas(table.to_pandas(), npartitions=4, sort=False)
    spec = FitSpec(target, **options)
    return prepare(spec.open(data, reading), spec)


def prepare_rows(table, target, **options):
    return prepare_by("memory", table, None, target, **options)


def gathered(prepared, read):
    """One value for each complete training row."""
    return np.concatenate(prepared.over_blocks(lambda block: [read(block)], add))


def rows_by_part(prepared):
    def read(rows):
        count = len(rows.codes)
        return [[rows.state.first_row + part.row_numbers(count) for part in rows.selections.values()]]

    return [np.concatenate(part) for part in zip(*prepared.reduce(read, add), strict=True)]


def rows_by_fold(prepared):
    def read(rows, folds):
        numbers = rows.state.first_row + rows.training.row_numbers(len(rows.codes))
        return [[numbers[held > 0] for held in folds.held]]

    return [np.concatenate(fold) for fold in zip(*prepared.reduce_folds(read, add), strict=True)]


def are_whole(groups, parts):
    sets = [set(groups[part].tolist()) for part in parts]
    return sum(map(len, sets)) == len(set.union(*sets))


# The design's rows.


@every_route
def test_clusters_are_nested_in_strata_and_numbered_alike_in_every_partition(route, tmp_path):
    table = survey()
    design = od.Sampling("w", strata="stratum", cluster="psu", population="size")
    prepared = prepare_by(route, table, tmp_path, "y ~ x", weights=design)
    expected = (3 * table["stratum"] + table["psu"] - 1).to_numpy()
    np.testing.assert_array_equal(gathered(prepared, lambda block: block.clusters), expected)
    np.testing.assert_array_equal(gathered(prepared, lambda block: block.strata), table["stratum"])
    assert prepared.layout.cluster_strata.tolist() == np.arange(5).repeat(3).tolist()
    np.testing.assert_allclose(prepared.layout.fractions, 3 / np.array([10, 20, 30, 40, 50]))
    assert (prepared.design.cluster_count, prepared.design.stratum_count) == (15, 5)


@every_route
def test_rows_outside_the_domain_or_with_gaps_still_count_in_the_design(route, tmp_path):
    table = survey().with_columns(x=pl.when(pl.col("psu") != 2).then("x"))
    design = od.Sampling("w", strata="stratum", cluster="psu", domain="psu < 3 & job != 'c'")
    prepared = prepare_by(route, table, tmp_path, "y ~ x", weights=design)
    assert prepared.layout.unit_counts.tolist() == [3] * 5
    kept = table.filter(pl.col("psu") == 1, pl.col("job") != "c")
    weights = gathered(prepared, lambda block: block.block.weights)
    np.testing.assert_allclose(weights, kept["w"] / kept["w"].mean(), rtol=1e-12)
    (note,) = [note for note in prepared.notes if note.kind == "dropped_rows"]
    assert note.rows == table.filter(pl.col("psu") == 2, pl.col("job") != "c").height


@every_route
@pytest.mark.parametrize("replicates", ["rep", ["rep1", "rep2"]])
def test_replicates_are_on_the_scale_of_the_weights(route, tmp_path, replicates):
    table = survey().with_columns(rep1=2 * pl.col("w"), rep2=pl.col("w") / 4)
    design = od.Sampling("w", replicates=replicates, method="fay", rho=0.5)
    prepared = prepare_by(route, table, tmp_path, "y ~ x", weights=design, split=SHARES)
    ratios = gathered(prepared, lambda block: block.replicate_weights() / block.block.weights[:, None])
    np.testing.assert_allclose(ratios, np.tile([2, 0.25], (prepared.engine.rows, 1)))


@pytest.mark.parametrize("on_dask", [False, True])
def test_arrays_declare_what_columns_do(on_dask):
    table = survey().with_columns(adult=pl.col("job") != "c")
    roles = {"weights": "w", "strata": "stratum", "cluster": "psu", "population": "size", "domain": "adult"}
    named = prepare_rows(table, "y ~ x", weights=od.Sampling(**roles), split=SHARES)
    arrays = od.Sampling(**{role: table[name].to_numpy() for role, name in roles.items()})
    matrix = table.select("x").to_numpy()
    if on_dask:
        matrix = da.from_array(matrix, chunks=(250, 1))
    given = prepare_rows(matrix, table["y"].to_numpy(), weights=arrays, split=SHARES)
    for read in (lambda block: block.clusters, lambda block: block.block.weights, lambda block: block.rows):
        np.testing.assert_allclose(gathered(given, read), gathered(named, read))
    np.testing.assert_allclose(given.layout.fractions, named.layout.fractions)


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_groups_named_1_1_and_1_10_stay_apart(tmp_path, suffix, stream):
    names = [f"{row // 20 % 15}.{'1' if row < 300 else '10'}" for row in range(600)]
    table = survey().with_columns(room=pl.Series(names))
    path = tmp_path / f"rooms.{suffix}"
    getattr(table, f"write_{suffix}")(path)
    assert fitted_of(od.fit(path, "y ~ x", cluster="room", stream=stream)).setup.design.cluster_count == 30
    model = od.fit(path, "y ~ x + (1 | room)", stream=stream)
    assert set(model.group_effects()["level"]) == set(names)
    assert_frame_equal(model.predict(path).select("probability"), model.predict(table).select("probability"))


def test_a_dot_passes_over_the_designs_columns():
    table = survey().with_columns(rep1="w", rep2="w", adult=pl.col("job") != "c").drop("job")
    roles = {"strata": "stratum", "cluster": "psu", "population": "size", "domain": "adult"}
    design = od.Sampling("w", **roles, replicates="rep", method="BRR")
    assert prepare_rows(table, "y ~ .", weights=design).encoding.column_names == ["Intercept", "x"]


def test_the_design_survives_the_model_file(tmp_path):
    design = od.Sampling("w", strata="stratum", cluster="psu", domain="job != 'c'", lonely="adjust")
    model = od.fit(survey(), "y ~ x", weights=design)
    model.save(tmp_path / "model.json")
    assert fitted_of(od.load(tmp_path / "model.json")).setup == fitted_of(model).setup


# What the weights mean.


@pytest.mark.parametrize(
    "options",
    [{}, {"split": SHARES}, {"penalty": "lasso"}, {"penalty": od.Ridge(3.0)}, {"penalty": "firth"}],
    ids=["plain", "split", "tuned", "ridge", "firth"],
)
def test_rescaling_sampling_weights_changes_nothing(options):
    table = survey().with_columns(x=pl.when(pl.int_range(600) % 50 > 0).then("x"))
    first, *others = [
        od.fit(table.with_columns(pl.col("w") * scale), "y ~ ns(x, df=3) + job", weights="w", **options)
        for scale in (1, 1e-4, 1e6)
    ]
    for other in others:
        assert_frame_equal(other.coefficients(), first.coefficients(), rel_tol=1e-7)
        assert_frame_equal(other.measures(), first.measures(), rel_tol=1e-7)
        assert [note.message for note in other.notes] == [note.message for note in first.notes]


def test_equal_sampling_weights_give_the_estimates_of_none():
    plain = od.fit(survey(), "y ~ ns(x, df=3)", split=SHARES)
    weighted = od.fit(survey().with_columns(w=0.1), "y ~ ns(x, df=3)", weights="w", split=SHARES)
    np.testing.assert_allclose(weighted.coefficients()["estimate"], plain.coefficients()["estimate"])


@every_route
def test_a_split_never_divides_a_row_of_whole_sampling_weight(route, tmp_path):
    table = survey().with_columns(w=(1000 * pl.col("w")).round())
    prepared = prepare_by(route, table, tmp_path, "y ~ x", weights=od.Sampling("w"), split=SHARES)
    parts = rows_by_part(prepared)
    assert sorted(np.concatenate(parts)) == list(range(600))
    assert sorted(np.concatenate(rows_by_fold(prepared))) == parts[0].tolist()
    assert parts[2].tolist() == rows_by_part(prepare_rows(table, "y ~ x", split=SHARES))[2].tolist()


@every_route
def test_large_whole_weights_must_be_declared(route, tmp_path):
    table = survey().with_columns(w=(1000 * pl.col("w")).round())
    with pytest.raises(od.DataError, match=r'in w are whole.*od\.Frequency\("w"\).*od\.Sampling\("w"\)'):
        prepare_by(route, table, tmp_path, "y ~ x", weights="w")


@pytest.mark.parametrize(
    ("name", "scale", "rows"), [("n", 1000, 600), ("rowCount", 1000, 600), ("w", 5, 600), ("w", 1000, 100)]
)
def test_other_whole_weights_are_frequencies(name, scale, rows):
    table = survey(rows).with_columns((scale * pl.col("w")).round().alias(name))
    prepared = prepare_rows(table, "y ~ x", weights=name)
    assert prepared.design == INDEPENDENT
    assert prepared.engine.totals.sum() == table[name].sum()


def test_declared_frequencies_may_be_fractions():
    prepared = prepare_rows(survey(), "y ~ x", weights=od.Frequency("w"))
    assert prepared.design == INDEPENDENT
    assert prepared.engine.totals.sum() == pytest.approx(survey()["w"].sum())


def test_trials_and_counts_stay_counts():
    table = survey().with_columns(w=(1000 * pl.col("w")).round(), share=1 / (1 + pl.col("x").exp()))
    assert prepare_rows(table, "share ~ x", weights="w").design == INDEPENDENT
    assert prepare_rows(table, "cbind(psu, size) ~ x", weights="w").design == INDEPENDENT
    with pytest.raises(od.DataError, match="counts or a share"):
        prepare_rows(table, "share ~ x", weights=od.Sampling("w"))


# The default cluster.


@every_route
@pytest.mark.parametrize("formula", ["y ~ x", "y ~ ."])
def test_an_identifier_that_repeats_is_the_cluster(route, tmp_path, formula):
    prepared = prepare_by(route, visits(), tmp_path, formula)
    assert (prepared.design.cluster, prepared.design.cluster_count) == ("patient_id", 150)
    (note,) = [note for note in prepared.notes if note.kind == "cluster"]
    assert "cluster=False" in note.message


def test_the_default_cluster_is_found_in_any_source(tmp_path):
    visits().write_csv(tmp_path / "visits.csv")
    visits().write_parquet(tmp_path / "visits.parquet")
    frames = [
        visits().to_pandas(),
        visits().to_pandas().set_index("patient_id"),
        visits().lazy(),
        visits().to_arrow(),
    ]
    for data in (*frames, tmp_path / "visits.csv", tmp_path / "visits.parquet"):
        assert prepare_rows(data, "y ~ x").design.cluster == "patient_id"


def test_declining_the_cluster_still_keeps_subjects_whole():
    prepared = prepare_rows(visits(), "y ~ x", cluster=False, split=SHARES)
    assert prepared.design == INDEPENDENT
    assert are_whole(np.arange(600) // 4, rows_by_part(prepared))


@pytest.mark.parametrize("term", ["C(patient_id)", "(1 | patient_id)", "strata(patient_id)"])
def test_an_identifier_in_the_formula_is_no_cluster(term):
    assert not prepare_rows(visits(), f"y ~ x + {term}").design.has_clusters


@pytest.mark.parametrize("term", ["(1 | site)", "strata(site)"])
def test_an_identifier_beside_a_formulas_groups_is_pointed_out(term):
    table = visits().with_columns(site=pl.int_range(600) // 100)
    (note,) = prepare_rows(table, f"y ~ x + {term}").notes
    assert note.message.startswith("patient_id repeats, but this model allows only for site.")
    assert not prepare_rows(table, f"y ~ x + {term}", cluster=False).notes


@every_route
def test_a_row_without_the_identifier_is_its_own_cluster(route, tmp_path):
    table = visits().with_columns(patient_id=pl.when(pl.int_range(600) % 100 > 0).then("patient_id"))
    prepared = prepare_by(route, table, tmp_path, "y ~ x")
    assert gathered(prepared, lambda block: block.clusters)[::100].tolist() == list(range(150, 156))
    assert [note.lone_rows for note in prepared.notes if note.kind == "cluster"] == [6]


# Splits and folds.


@every_route
@pytest.mark.parametrize(
    ("formula", "options", "columns"),
    [
        ("y ~ x", {"cluster": "site"}, ("site",)),
        ("y ~ x", {"weights": od.Sampling("w", strata="stratum", cluster="psu")}, ("stratum", "psu")),
        ("y ~ x + strata(site)", {}, ("site",)),
        ("y ~ x + (1 | site/psu)", {}, ("site",)),
        ("y ~ x + (1 | stratum:psu)", {}, ("stratum", "psu")),
    ],
)
def test_splits_and_folds_keep_groups_whole(route, tmp_path, formula, options, columns):
    table = survey().with_columns(site=pl.int_range(600) % 40)
    prepared = prepare_by(route, table, tmp_path, formula, split=SHARES, **options)
    assert prepared.design.whole_groups == columns
    groups = table.select(columns).hash_rows().to_numpy()
    parts = rows_by_part(prepared)
    assert are_whole(groups, parts)
    assert are_whole(groups, rows_by_fold(prepared))
    assert (
        parts[2].tolist() == rows_by_part(prepare_rows(table, formula, split=SHARES, **options))[2].tolist()
    )


def test_the_users_split_may_divide_a_mixed_models_groups():
    table = visits().with_columns(day=pl.int_range(600) % 4, part=pl.int_range(600) % 2)
    for split in (od.Split((75, 25), time="day"), "part"):
        assert prepare_rows(table, "y ~ x + (1 | patient_id)", split=split).design.whole_groups == ()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("split", [od.Split(SHARES, time="day"), od.Split(SHARES, by="day")])
def test_a_split_that_divides_clusters_leaves_them_the_units_of_intervals(tmp_path, split, stream):
    table = survey().with_columns(site=pl.int_range(600) % 7, day=pl.int_range(600) // 20)
    model = od.fit(write_parts(table, tmp_path), "y ~ x", cluster="site", split=split, stream=stream)
    found = labelled_of(model.scores("test"))
    expected = labelled_of(od.fit(table, "y ~ x", split=split).scores("test"))
    assert found.row_numbers.tolist() == expected.row_numbers.tolist()
    assert found.subjects.tolist() == (found.row_numbers % 7).tolist()


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": "site"},
        {"weights": "w"},
        {"weights": od.Sampling("w", strata="stratum", cluster="site", domain="job != 'c'")},
    ],
    ids=["clusters", "weights", "survey"],
)
def test_a_design_gives_the_same_model_by_every_route(tmp_path, options):
    table = survey().with_columns(site=pl.int_range(600) % 20)
    expected = od.fit(table, "y ~ x", split=SHARES, **options)
    on_dask = od.fit(dd.from_pandas(table.to_pandas(), npartitions=3), "y ~ x", split=SHARES, **options)
    streamed = od.fit(write_parts(table, tmp_path), "y ~ x", split=SHARES, stream=True, **options)
    for found in (on_dask, streamed):
        assert_same(found.coefficients(), expected.coefficients(), 1e-6)
        assert_same(found.measures(), expected.measures(), 1e-6)
        assert str(found) == str(expected)


# Mistakes.


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"strata": 1.5}, "The strata can't be 1.5"),
        ({"population": -3}, "population is -3"),
        ({"lonely": "ignore"}, "lonely is 'ignore'. Use fail, adjust"),
        ({"method": "BRR"}, "method is about replicate weights, and there are none"),
        ({"replicates": ["a", "b"]}, "need their method"),
        ({"replicates": ["a"], "method": "BRR"}, "at least 2 replicates"),
        ({"replicates": "a", "method": "guess"}, "method is 'guess'. Use BRR, Fay"),
        ({"replicates": "a", "method": "Fay"}, "needs its coefficient"),
        ({"replicates": "a", "method": "JK1", "rho": 0.5}, "Leave rho out"),
        ({"replicates": "rep", "method": "BRR"}, "0 columns named like rep1"),
        ({"strata": "region"}, "region"),
        ({"cluster": ["psu", "job"]}, "one level of them"),
        ({"cluster": "y"}, "y is the label"),
        ({"cluster": np.arange(5)}, "600 rows, but there are 5 values for the cluster"),
        ({"cluster": np.zeros(600)}, "has one value"),
        ({"cluster": "gappy"}, "The cluster, gappy, is missing in 1 row"),
        ({"strata": "gappy"}, "The stratum, gappy, is missing in 1 row"),
        ({"population": "size"}, "The population runs from 10 to 50"),
        (
            {"strata": "stratum", "population": "size"},
            "The population of stratum 0 is 10, but its sample has",
        ),
        ({"domain": "job"}, "must be true or false in each row, but job holds a, b and c"),
        ({"domain": "job > 'a'"}, "only numbers have an order"),
        ({"domain": "x > 1 | x < 0"}, "A condition compares columns with values, joined by &"),
        ({"domain": "x > 99"}, "No row that has a label and a weight is in the domain"),
    ],
)
def test_a_bad_declaration_is_explained(options, message):
    table = survey().with_columns(gappy=pl.when(pl.int_range(600) > 0).then("psu"))
    with pytest.raises(od.DataError, match=message):
        od.fit(table, "y ~ x", weights=od.Sampling("w", **options))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ x", {"cluster": True}, "The clusters can't be True"),
        ("y ~ x", {"cluster": "job", "weights": od.Sampling("w", cluster="psu")}, "declared twice"),
        ("y ~ x", {"cluster": pd.Series(range(600), index=range(599, -1, -1))}, "in different orders"),
        ("y ~ x", {"nodes": 5}, "no random effects"),
        ("y ~ x + (1 | psu)", {"weights": "w"}, "A mixed model can't take fractional weights"),
        ("y ~ x + (1 | psu)", {"cluster": "stratum"}, r"Add \(1 \| stratum\)"),
        ("y ~ x + strata(psu)", {"weights": od.Sampling("w")}, "A conditional model can't take sampling"),
    ],
)
def test_what_cant_go_together_is_refused(formula, options, message):
    with pytest.raises(od.DataError, match=message):
        od.fit(survey().to_pandas(), formula, **options)


@pytest.mark.parametrize("call", [od.path, od.screen])
@pytest.mark.parametrize("term", ["(1 | psu)", "strata(psu)"])
def test_paths_and_screens_refuse_a_formulas_groups(call, term):
    with pytest.raises(od.FormulaError, match=r"can't allow for the .* of psu"):
        call(survey(), f"y ~ x + {term}")


def test_a_path_ignores_the_scale_of_sampling_weights():
    small, large = [
        od.path(survey().with_columns(pl.col("w") * scale), "y ~ x + job", weights="w", count=5)
        for scale in (1, 1000)
    ]
    np.testing.assert_allclose(large.strengths, small.strengths)
    np.testing.assert_allclose(large.estimates, small.estimates, atol=1e-9)


@pytest.mark.parametrize(
    "options",
    [{"cluster": "site"}, {"weights": "w"}, {"weights": od.Sampling("w", strata="stratum", cluster="site")}],
    ids=["clusters", "weights", "survey"],
)
def test_a_screen_gives_each_column_the_test_that_a_fit_would(options):
    has_gap = pl.int_range(600) % 7 == 0
    table = survey().with_columns(x=pl.when(~has_gap).then("x"), site=pl.int_range(600) % 20, flat=1)
    screened = od.screen(table, "y ~ job + flat + x", split=SHARES, **options)
    assert screened["term"].to_list() == ["x", "job", "flat"]
    assert screened["p_value"][2] is None
    for found in screened.head(2).iter_rows(named=True):
        model = od.fit(table, f"y ~ {found['term']}", split=SHARES, **options)
        expected = model.effects().row(0, named=True)
        for name in ("statistic", "p_value", "denominator_df"):
            assert found[name] == pytest.approx(expected[name])
        assert found["n"] == model.whole_model()["n"][0]
        if found["term"] == "x":
            assert found["std_error"] == pytest.approx(model.coefficients()["std_error"][1])


def test_a_screen_of_a_matrix_takes_clusters():
    table = survey()
    clusters = np.arange(600) % 20
    found = od.screen(table.select("x", "w").to_numpy(), table["y"].to_numpy(), cluster=clusters)
    expected = od.screen(table, "y ~ x + w", cluster=clusters)
    assert_frame_equal(found.drop("term"), expected.drop("term"))
