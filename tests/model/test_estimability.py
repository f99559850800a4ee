"""Rows and contrasts that the training rows don't determine."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from scipy import sparse
from support.engines import assert_same
from support.scale import write_parts

import oddsmith as od
from oddsmith.api.model import fitted_of

LEVELS = {"a": ["a0", "a1", "a2"], "b": ["b0", "b1", "b2"], "c": ["c0", "c1"]}
GRID = pl.DataFrame(list(product(*LEVELS.values())), schema=list(LEVELS), orient="row")


def labelled(rows, seed=0, copies=30):
    """Copies of some rows, with a number of their own and labels of each kind."""
    random = np.random.default_rng(seed)
    rows = pl.concat([rows] * copies)
    return rows.with_columns(
        z=random.normal(size=len(rows)),
        y=random.integers(2, size=len(rows)),
        kind=pl.Series(random.choice(["cat", "dog", "emu"], len(rows))),
        stars=random.integers(1, 4, size=len(rows)),
    )


def without(**cell):
    return GRID.filter(~pl.all_horizontal(pl.col(name) == level for name, level in cell.items()))


def unscored(model, rows):
    found = model.predict(rows)
    assert found["probability"].is_null().equals(found["decision"].is_null())
    assert found.filter(pl.col("probability").is_null())["problem"].null_count() == 0
    return found["probability"].is_null().to_list()


def outside_row_space(training, new, terms):
    """By least squares on a design with a column for every level, which has no reference."""
    both = pl.concat([training.select(new.columns), new])
    blocks = [np.ones((len(both), 1))]
    for term in terms:
        block = np.ones((len(both), 1))
        for name in term.split(":"):
            part = (both[name].to_dummies() if name in LEVELS else both.select(name)).to_numpy()
            block = (block[:, :, None] * part[:, None, :]).reshape(len(both), -1)
        blocks.append(block)
    old, fresh = np.split(np.hstack(blocks), [len(training)])
    basis = np.unique(old, axis=0)
    residuals = fresh - fresh @ np.linalg.pinv(basis, rcond=1e-10) @ basis
    return (np.abs(residuals).max(axis=1) > 1e-6).tolist()


@pytest.mark.parametrize("reference", LEVELS["a"])
@pytest.mark.parametrize(("a", "b"), [("a0", "b0"), ("a0", "b2"), ("a2", "b0"), ("a2", "b1")])
def test_an_empty_cell_is_unscored_whatever_the_reference(a, b, reference):
    training = labelled(without(a=a, b=b))
    found = GRID.hstack(od.fit(training, f'y ~ C(a, "{reference}") * b').predict(GRID))
    shares = training.group_by("a", "b").agg(share=pl.col("y").mean())
    for row in found.join(shares, on=["a", "b"], how="left").iter_rows(named=True):
        if (row["a"], row["b"]) == (a, b):
            assert (row["probability"], row["decision"]) == (None, None)
            assert row["problem"] == f'a is "{a}" and b is "{b}", a combination not seen in training'
        else:
            assert row["probability"] == pytest.approx(row["share"], abs=1e-9)
            assert row["problem"] is None


FORMULAS = {
    "a * b * c": ["a:b:c"],
    "(a + b + c)^2": ["a:b", "a:c", "b:c"],
    "a / b": ["a:b"],
    "0 + a:b": ["a:b"],
    "a + b + c": ["a", "b", "c"],
    "a * x + b": ["a", "a:x", "b"],
    "x * b + a * c + x:a": ["b", "b:x", "a:c", "a:x"],
    "a * b * x": ["a:b", "a:b:x"],
}


@pytest.mark.parametrize("seed", range(48))
def test_unscored_rows_are_those_outside_the_row_space(seed):
    random = np.random.default_rng(seed)
    right, terms = list(FORMULAS.items())[seed % len(FORMULAS)]
    every = GRID.join(pl.DataFrame({"x": [2019.0, 2020.5, 2024.0]}), how="cross")
    while True:
        seen = every.sample(int(random.integers(4, 30)), seed=int(random.integers(1000)))
        if all(seen[name].n_unique() == every[name].n_unique() for name in every.columns):
            break
    left, options = [("y", {}), ("y", {"penalty": "firth"}), ("kind", {}), ("stars", {"ordered": True})][
        random.integers(4 if right[0] != "0" else 3)
    ]
    model = od.fit(labelled(seen, seed, copies=40), f"{left} ~ {right}", **options)
    assert unscored(model, every) == outside_row_space(seen, every, terms)


def test_a_nested_level_under_another_parent():
    towns = pl.DataFrame(
        {"town": [f"t{n:02}" for n in range(40)], "county": [f"c{n % 8}" for n in range(40)]}
    )
    new = towns.select("town").join(towns.select("county").unique(), how="cross")
    strays = [int(town[1:]) % 8 != int(county[1:]) for town, county in new.rows()]
    for right in ("county + town", "town + county", "county / town"):
        assert unscored(od.fit(labelled(towns), f"y ~ {right}"), new) == strays


def test_a_level_with_one_value_has_no_slope():
    seen = pl.DataFrame({"a": ["east"] * 3 + ["west"], "dose": [0.0, 50.0, 100.0, 20.1]})
    new = pl.DataFrame({"a": ["west", "west", "west", "east"], "dose": [20.1, np.float32(20.1), 21, 21]})
    for reference in ("east", "west"):
        model = od.fit(labelled(seen), f'y ~ C(a, "{reference}") * dose')
        assert unscored(model, new) == [False, False, True, False]
        assert model.predict(new)["problem"][2].startswith('a is "west" and dose is 21, a combination')


def test_an_empty_cell_of_two_flags():
    flags = pl.DataFrame({"female": [0, 1, 1, 0], "pregnant": [0, 0, 1, 1]})
    for rows in (flags, flags.cast(pl.Boolean)):
        assert unscored(od.fit(labelled(rows[:3]), "y ~ female * pregnant"), rows) == [False] * 3 + [True]


def parts_and_total(rows, seed):
    first, second = np.random.default_rng(seed).normal(size=(2, rows))
    return pl.DataFrame({"first": first, "second": second + 1000, "total": first + second + 1000})


def test_a_total_may_be_rounded_but_not_wrong():
    model = od.fit(labelled(parts_and_total(500, 1), copies=1), "y ~ first + second + total")
    new = parts_and_total(300, 2)
    assert not any(unscored(model, new.select(pl.all().round(1))))
    assert not any(unscored(model, new.cast(pl.Float32)))
    assert all(unscored(model, new.with_columns(pl.col("total") + 1)))
    assert model.predict({"first": 1, "second": 1000, "total": 999})["problem"][0] == (
        "first is 1 and second is 1000 and total is 999, "
        "a combination whose effect the training rows don't determine"
    )


@pytest.mark.parametrize("held", [np.array, sparse.csr_array])
def test_a_matrix_of_indicators_and_a_constant_pixel(held):
    random = np.random.default_rng(3)
    matrix = np.column_stack([np.eye(3)[random.integers(3, size=200)], np.zeros(200)])
    model = od.fit(held(matrix), random.integers(2, size=200))
    new = held([[1.0, 0, 0, 0], [1, 0, 0, 255], [0, 0, 0, 0]])
    assert unscored(model, new) == [False, False, True]
    assert model.predict(new)["problem"][2].startswith("x1 is 0 and x2 is 0 and x3 is 0, a combination")


@pytest.mark.parametrize("right", ["a + year", "a * year", "z * year + a"])
def test_a_constant_column_is_ignored(right):
    model = od.fit(labelled(GRID).with_columns(year=2020), f"y ~ {right}")
    now, later = (model.predict(GRID.with_columns(year=year, z=1)) for year in (2020, 2021))
    assert later["probability"].null_count() == 0
    assert later["probability"].equals(now["probability"])


@pytest.mark.parametrize(("left", "label"), [("y", 0), ("kind", "cat")])
@pytest.mark.parametrize("copies", [8, 60])
def test_an_empty_cell_beside_a_separated_one(left, label, copies):
    rows = labelled(without(a="a0", b="b1"), copies=copies)
    rows = rows.with_columns(pl.when(a="a2", b="b2").then(pl.lit(label)).otherwise(left).alias(left))
    model = od.fit(rows, f"{left} ~ a * b")
    assert model.penalty is None
    assert unscored(model, GRID) == [cell[:2] == ("a0", "b1") for cell in GRID.rows()]


def test_a_penalty_determines_every_row():
    assert not any(unscored(od.fit(labelled(without(a="a2", b="b1")), "y ~ a * b", penalty="ridge"), GRID))


def test_held_out_rows_and_streams(tmp_path):
    rows = labelled(GRID).with_row_index()
    cell = (pl.col("a") == "a0") & (pl.col("b") == "b1")
    part = pl.when(cell | (pl.col("index") % 7 == 0)).then(pl.lit("test")).otherwise(pl.lit("train"))
    rows = rows.with_columns(part=part)
    folder = write_parts(rows, tmp_path / "parts")
    expected = rows.select(cell).to_series().to_list()
    for model in (
        od.fit(rows, "y ~ a * b", split="part"),
        od.fit(folder, "y ~ a * b", split="part", stream=True),
    ):
        assert model.measures()["unscored"].to_list() == [0, sum(expected)]
        assert model.predict(folder, stream=True)["probability"].is_null().to_list() == expected
        model.save(tmp_path / "model.json")
        assert_frame_equal(
            od.load(tmp_path / "model.json").predict(rows), model.predict(rows), check_exact=True
        )


def test_out_of_fold_a_cells_only_row_is_unscored():
    lone = labelled(GRID.filter(a="a1", b="b1").head(1), copies=1)
    model = od.fit(pl.concat([labelled(without(a="a1", b="b1")), lone]), "y ~ a * b", penalty="firth")
    assert np.isnan(fitted_of(model).scored("out-of-fold").linear_predictors[0]).nonzero()[0].tolist() == [
        16 * 30
    ]


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        ("y ~ a * b * c + z + total", {}),
        ("kind ~ a / b + c * dose", {}),
        ("stars ~ a * dose + pixel + z", {"ordered": True}),
    ],
)
def test_exports_leave_the_same_rows_unscored(formula, options, run):
    def filled(rows, dose):
        rows = rows.with_columns(dose=dose, total=2 * pl.col("z") + (pl.col("c") == "c1"))
        return rows.with_columns(pixel=rows.select("z", "dose").to_numpy() + 1e6)

    seen = labelled(without(a="a0", b="b1").filter((pl.col("b") != "b0") | (pl.col("c") != "c0")))
    seen = filled(seen, pl.when(a="a0").then(2.5).otherwise(pl.int_range(pl.len()) % 7))
    model = od.fit(seen, formula, **options)
    new = labelled(GRID, seed=1, copies=1)
    new = pl.concat([filled(new, 2.5), filled(new, 3.0), filled(new, 2.5).with_columns(pl.col("z") + 1)])
    expected = model.predict(new)
    assert 0 < expected["probability"].null_count() < len(new)
    assert_same(run(model, new), expected)


@pytest.mark.parametrize("run", ["python", "javascript"], indirect=True)
def test_programs_name_the_combination(run):
    model = od.fit(labelled(without(a="a0", b="b1")), "y ~ a * b")
    assert [row["problem"] for row in run(model, GRID)] == model.predict(GRID)["problem"].to_list()


def test_dask_finds_the_same_empty_cell():
    import dask.dataframe

    rows = labelled(without(a="a0", b="b1"))
    model = od.fit(dask.dataframe.from_pandas(rows.to_pandas(), npartitions=3), "y ~ a * b")
    assert unscored(model, GRID) == [cell[:2] == ("a0", "b1") for cell in GRID.rows()]


def test_contrasts():
    rows = labelled(without(a="a0", b="b0")).with_columns(copy=pl.col("z"), flat=1.0)
    equations = fitted_of(od.fit(rows, "y ~ a * b + z + copy + flat")).equations

    def estimable(*names):
        columns = [[equations.encoding.column_names.index(name) for name in names]]
        return equations.estimable(np.array(columns), np.full((1, len(names)), 1e-9))[0]

    assert not estimable("a[a1]")  # Against the empty cell, though its column has a coefficient.
    assert estimable("a[a2]", "a[a2]:b[b2]")  # Between full cells, though one of its columns has none.
    assert estimable("z")
    assert estimable("z", "copy")
    assert not estimable("copy")
    assert not estimable("flat")


def as_version_1(model, path):
    model.save(path)
    content = json.loads(path.read_bytes())
    del content["checksum"], content["dependencies"]
    del content["family"]["link"]
    content |= content.pop("family") | content.pop("estimator")
    content |= {"version": 1, "notes": [], "penalty": None, "choice": None, "recalibration": None}
    path.write_text(json.dumps({"centres": {}, "intercept_correction": 0.0} | content))
    return od.load(path)


@pytest.mark.parametrize(("left", "options"), [("y", {}), ("kind", {}), ("stars", {"ordered": True})])
@pytest.mark.parametrize(
    "cell",
    [
        {"a": "a0", "b": "b0"},
        {"a": "a2", "b": "b0"},
        {"a": "a1", "b": "b1"},
        {"a": "a0", "b": "b2", "c": "c1"},
    ],
)
def test_an_older_files_covariance_shows_its_empty_cells(cell, left, options, tmp_path):
    model = od.fit(labelled(without(**cell)), f"{left} ~ z + {' * '.join(cell)}", **options)
    new = GRID.with_columns(z=0.5)
    assert_frame_equal(
        as_version_1(model, tmp_path / "old.json").predict(new), model.predict(new), check_exact=True
    )
    assert sum(unscored(model, new)) == len(GRID) - len(without(**cell))


def test_a_released_files_empty_cell_at_the_reference_level():
    """The other cells' probabilities are their shares of events: 48 of 120, and 37 of 60."""
    model = od.load(Path(__file__).parent / "saved/released/empty_cell.json")
    found = model.predict({"site": ["west", "east", "west"], "kit": ["new", "old", "old"]})
    assert found["probability"].to_list() == pytest.approx([48 / 120, 37 / 60, None])
    assert found["problem"][2] == 'site is "west" and kit is "old", a combination not seen in training'
