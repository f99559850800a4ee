"""What `s()` and `pairs()` put in a formula, and what they learn from the training rows."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from scipy.interpolate import RegularGridInterpolator
from support.awkward_rows import awkward_rows
from support.scale import write_parts

import oddsmith as od
from oddsmith.columns.frame_table import FrameTable
from oddsmith.formula.scoring_rows import NewRows
from oddsmith.formula.smooth.budget import COLUMN_BUDGET
from oddsmith.formula.terms.interface import Distribution
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare

FEW = awkward_rows().select("y", "age", "debt", "job")


def prepared(data, right, reading=None, **options):
    spec = FitSpec(f"y ~ {right}", **options)
    return prepare(spec.open(data, reading or {}), spec)


def encoding_of(data, right, reading=None, **options):
    return prepared(data, right, reading, **options).encoding


def names(data, right):
    return [term.name for term in encoding_of(data, right).terms]


def labelled(**columns):
    frame = pl.DataFrame(columns, nan_to_null=True)
    return frame.with_columns(y=np.random.default_rng(0).random(frame.height) < 0.5)


def knots_of(values, **options):
    return np.array(encoding_of(labelled(x=values), "s(x)", **options).numbers[0].curve.knots)


def effect(encoding, term, coefficients, **columns):
    """What a term with these coefficients adds in some new rows."""
    values = NewRows(encoding, FrameTable(pl.DataFrame(columns))).values
    whole = np.zeros(encoding.width, complex)
    whole[term.columns] = coefficients
    entries = [slot.entries() for slot in encoding.slots(values, [term])]
    return sum(whole[places] * numbers for places, numbers in entries).real


# The formula.


@pytest.mark.parametrize(
    ("right", "expected"),
    [
        ("s(.) + pairs()", "s(age); s(debt); s(job)"),
        ("s(.) - debt", "s(age); s(job)"),
        ("s(.) - s(debt) - s(job)", "s(age)"),
        ("s(.) + job + log(age)", "job; log(age); s(debt)"),
        ('s(.) + s(debt, monotone="up")', "s(debt); s(age); s(job)"),
        ("s(.) + age:job", "s(age); s(debt); job; age:job"),
        (". + s(age) + s(job)", "debt; s(age); s(job)"),
        ("age + s(AGE)", "age; s(age)"),
        ("s(age, job)", "s(age); s(job); s(age, job)"),
        ("job + s(age, job) + s(job, age)", "job; s(age); s(age, job)"),
        ("s(age, debt) - s(debt, age)", "s(age); s(debt)"),
        ("s(log(age), sqrt(debt))", "s(log(age)); s(sqrt(debt)); s(log(age), sqrt(debt))"),
    ],
)
def test_what_is_named_outranks_the_dot(right, expected):
    assert names(FEW, right) == expected.split("; ")


def test_the_search_has_a_limit_and_leaves_monotone_curves_alone():
    encoding = encoding_of(FEW, 's(.) + s(debt, monotone="up") + pairs(3)')
    assert encoding.most_pairs == 3
    assert [each.name for each in encoding.pair_candidates] == ["s(age)", "job"]
    wider = encoding.with_pairs([("s(age)", "job")])
    assert wider.column_names[: encoding.width] == encoding.column_names
    assert [term.is_searched for term in wider.terms] == [False, False, False, True]
    assert wider.without_searched_terms() == encoding
    assert encoding_of(FEW, "s(.)").most_pairs == 0


@pytest.mark.parametrize(
    ("right", "words"),
    [
        ("s(age):job", r"in an interaction.*s\(a, b\)"),
        ("(s(age) + debt)^2", "in an interaction"),
        ("log(s(age))", "can't be nested"),
        ("s(s(age))", "can't be nested"),
        ("s(ns(age, 3))", "already has a shape"),
        ("age + (s(age) | job)", "random slope"),
        ("s()", "names no column"),
        ("log()", "names no column"),
        ("s(age, 4)", r"4 is not a column.*ns\(x, 4\)"),
        ('s("age")', "without quotes"),
        ("s(age, k=10)", "k=10.*learns the rest"),
        ("s(age + debt)", r"s\(I\(age \+ debt\)\)"),
        ("s(age, debt, job)", "more than two"),
        ("s(age, age)", "with itself"),
        ("s(., age)", "dot in a pair"),
        (". + s(.)", "Keep one"),
        ("s(agee)", "agee"),
        ('s(age, monotone="yes")', '"up" or "down"'),
        ('s(., monotone="up")', "one named column"),
        ('s(job, monotone="up")', "has levels"),
        ('s(age, monotone="up") + s(age)', "twice"),
        ('s(age, monotone="up") + s(age, debt)', "could undo"),
        ('s(age, monotone="up") + age:job', "could undo"),
        ('s(age, monotone="up", cycle=3)', "ends where it starts"),
        ('s(age, cycle="week")', "Give its length"),
        ("s(job) + job:age", "either shrunk or not"),
        ("s(age, debt) - s(age)", "remove the pair too"),
        ("s(log(job))", "holds text"),
        ("age + debt + pairs()", r"s\(.\) \+ pairs\(\)"),
        ("s(.) + pairs(age, debt)", "To name a pair"),
        ("s(.) + pairs(2.5)", "most pairs"),
        ("s(.) + pairs() + pairs(2)", "Keep one"),
        ("s(.) + pairs():age", "not simply added"),
        ("s(age) + s(debt, C(age))", "both a number and a factor"),
        ("s(branch)", "two distinct values"),
        ("s(C(branch))", "only one level"),
        ("s(name)", "a different level in every training row"),
        ("s(pixel)", "group of columns"),
    ],
)
def test_misuse_is_refused_with_the_next_step(right, words):
    table = awkward_rows().head(200).select("y", "age", "debt", "job", "branch")
    table = table.with_columns(name=pl.format("n{}", pl.int_range(200)), pixel=np.eye(200)[:, :3])
    with pytest.raises(od.OddsmithError, match=words):
        prepared(table, right)


def test_limits():
    with pytest.raises(od.LimitError, match="limit is 100"):
        prepared(FEW, "s(.) + pairs(1e9)")
    with pytest.raises(od.LimitError, match=r"Write s\(g\)"):
        prepared(labelled(x=np.arange(600.0), g=np.arange(600) % 60), "C(g) + s(x, C(g))")


# Knots.


def test_knots_follow_the_rows_into_the_tails():
    values = np.random.default_rng(0).lognormal(0, 2, 5000)
    knots = knots_of(values)
    assert np.isin(knots, values).all()
    assert (knots[0], knots[-1]) == (values.min(), values.max())
    shares = np.histogram(values, knots)[0] / len(values)
    assert shares.max() < 0.07
    assert max(shares[0], shares[-1]) < 0.02


def test_a_spike_leaves_knots_for_the_rest_and_room_for_a_jump():
    others = np.random.default_rng(0).normal(size=500)
    knots = knots_of(np.concatenate([others, np.zeros(9500)]))
    assert np.isin([others[others < 0].max(), 0, others[others > 0].min()], knots).all()
    assert np.histogram(others, knots)[0].max() < 0.08 * len(others)


@pytest.mark.parametrize("count", [2, 3, 12])
def test_few_values_are_each_a_knot(count):
    assert knots_of(np.arange(120) % count * 0.5).tolist() == (np.arange(count) * 0.5).tolist()


def test_values_that_differ_by_rounding_share_a_knot():
    assert knots_of(np.tile([0, 5e-324, 0.3, 0.1 + 0.2, 1], 20)).tolist() == [0, 0.3, 1]


def test_a_column_with_a_curves_name_is_refused():
    with pytest.raises(od.FormulaError, match="Rename it"):
        prepared(FEW.rename({"job": "s(age)"}), "s(.)")


def test_whole_weights_give_the_terms_of_repeated_rows():
    counts = np.random.default_rng(0).integers(0, 4, FEW.height)
    weighted = encoding_of(FEW.with_columns(n=counts), "s(.)", weights=od.Frequency("n"))
    repeated = encoding_of(FEW[np.repeat(np.arange(FEW.height), counts)], "s(.)")
    assert [each.curve for each in weighted.numbers] == [each.curve for each in repeated.numbers]
    assert weighted.factors == repeated.factors


def test_only_training_rows_place_knots():
    table = labelled(x=np.arange(400.0), part=["train"] * 300 + ["test"] * 100)
    assert encoding_of(table, "s(x)", split="part").numbers[0].curve.knots[-1] == 299


@pytest.mark.parametrize("scale", ["centred", "far from zero"])
def test_rounding_the_parts_of_many_values_is_rounding_the_whole(scale):
    values = np.sort(np.random.default_rng(0).normal(size=300_000)) + (scale != "centred") * 1e9
    whole = Distribution.of(values, None).rounded()
    parts = [Distribution.of(part, None).rounded() for part in (values[:9], values[9::2], values[10::2])]
    merged = parts[2].merged(parts[0]).rounded().merged(parts[1]).rounded()
    assert 20_000 < len(whole.values) < 70_000
    np.testing.assert_array_equal(merged.values, whole.values)
    np.testing.assert_array_equal(merged.weights, whole.weights)
    assert (whole.values[0], whole.values[-1], whole.weights.sum()) == (values[0], values[-1], len(values))


def test_streaming_learns_the_same_terms(tmp_path):
    table = awkward_rows().drop("grade").sort("age")
    right = "s(.) + s(income, town) + pairs(4)"
    streamed = encoding_of(write_parts(table, tmp_path), right, {"stream": True})
    held = encoding_of(table, right)
    assert [each.curve for each in streamed.numbers] == [each.curve for each in held.numbers]
    assert (streamed.factors, streamed.pairs) == (held.factors, held.pairs)
    assert streamed.column_names == held.column_names


# Columns.


def test_a_curve_interpolates_stays_level_and_has_a_column_for_missing():
    encoding = encoding_of(awkward_rows(), "s(income)")
    (term,) = encoding.terms
    heights = np.random.default_rng(0).normal(size=term.width)
    knots = encoding.numbers[0].curve.knots
    values = [-1e9, *knots, *np.linspace(0, 150, 99), 1e9]
    expected = [*np.interp(values, knots, heights[:-1]), heights[-1]]
    np.testing.assert_allclose(effect(encoding, term, heights, income=[*values, None]), expected, atol=1e-13)


def test_a_pair_interpolates_both_ways():
    encoding = encoding_of(FEW, "s(age, debt)")
    term = encoding.terms[-1]
    random = np.random.default_rng(0)
    table = random.normal(size=term.widths)
    sides = [axis.curve.knots for axis in term.axes]
    age, debt = (random.uniform(knots[0], knots[-2], 200) for knots in sides)
    found = effect(encoding, term, table.ravel(order="F"), age=age, debt=debt)
    np.testing.assert_allclose(found, RegularGridInterpolator(sides, table)((age, debt)), atol=1e-13)


def test_a_level_without_a_column_adds_nothing():
    encoding = encoding_of(FEW, "s(age, job)")
    _, levels, pair = encoding.terms
    rows = {"age": [40.0] * 4, "job": ["cook", None, "pilot", "CLERK"]}
    assert levels.column_names() == [f"s(job)[{each}]" for each in ("clerk", "cook", "nurse", "missing")]
    assert effect(encoding, levels, [1, 2, 3, 4], **rows).tolist() == [2, 4, 0, 1]
    np.testing.assert_allclose(effect(encoding, pair, 1, **rows), [1, 1, 0, 1])


@pytest.mark.parametrize(("direction", "sign"), [("up", 1), ("down", -1)])
def test_monotone_constrains_each_piece_and_not_missing(direction, sign):
    (term,) = encoding_of(awkward_rows(), f's(income, monotone="{direction}")').terms
    heights = np.random.default_rng(0).normal(size=term.width)
    np.testing.assert_allclose(term.monotone @ heights, sign * np.diff(heights[:-1]))


# Dates.


@pytest.mark.parametrize(
    ("start", "step", "count", "cycles"),
    [
        (date(2020, 1, 1), timedelta(1), 1000, ["year", "week"]),
        (date(2020, 1, 1), timedelta(1), 300, ["week"]),
        (date(2020, 1, 1), timedelta(7), 200, ["year"]),
        (date(2020, 1, 1), timedelta(365.25), 40, []),
        (datetime(2020, 1, 1), timedelta(hours=1), 100, ["day"]),
        (datetime(2020, 1, 1, 9), timedelta(1), 100, ["week"]),
    ],
)
def test_dates_get_the_cycles_that_they_can_show(start, step, count, cycles):
    table = labelled(t=[start + step * number for number in range(count)])
    assert names(table, "s(t)") == ["s(t)", *(f's(t, cycle="{cycle}")' for cycle in cycles)]


def test_cycles_follow_the_calendar_beyond_the_training_range():
    encoding = encoding_of(awkward_rows(), "s(opened)")
    _, year, week, day = encoding.terms
    moments = [datetime(1931, 3, 4, 5) + timedelta(days=431, hours=5) * number for number in range(100)]
    np.testing.assert_allclose(
        effect(encoding, week, range(7), opened=moments), [t.weekday() for t in moments]
    )
    hours = effect(encoding, day, np.linspace(0, 24, day.width), opened=moments)
    np.testing.assert_allclose(hours, [moment.hour for moment in moments], atol=1e-6)
    angles = np.linspace(0, 2 * np.pi, year.width)
    expected = [np.sin(2 * np.pi * moment.timetuple().tm_yday / 365.25) for moment in moments]
    np.testing.assert_allclose(effect(encoding, year, np.sin(angles), opened=moments), expected, atol=0.05)


# Any table.


def test_the_dot_passes_over_columns_with_nothing_to_learn():
    rows = np.arange(300)
    table = labelled(x=rows % 7, same=rows * 0, word=["a"] * 300, asked=np.where(rows % 3, 1, np.nan))
    found = prepared(table, "s(.)")
    assert found.encoding.required_columns == ["x", "asked"]
    assert [note.columns for note in found.notes if note.kind == "nothing_to_learn"] == [("same", "word")]


def test_gaps_are_kept_unless_the_user_says_to_drop_them():
    table = awkward_rows()
    assert prepared(table, "s(income) + job").engine.rows == table.height
    assert prepared(table, "s(income) + job", missing="drop").engine.rows == table.drop_nulls().height
    assert prepared(table, "income + job").engine.rows == table.drop_nulls().height


def test_of_many_levels_those_of_one_row_are_not_kept():
    levels = [f"common {number % 20}" for number in range(400)] + [f"rare {number}" for number in range(150)]
    found = prepared(labelled(g=levels), "s(g)")
    assert set(found.encoding.factors[0].levels) == set(levels[:20])
    assert "Of the 170 levels of g, all but the commonest 20" in found.notes[0].message
    rows = NewRows(found.encoding, FrameTable(pl.DataFrame({"g": ["rare 3"]})))
    assert "rare or not seen in training" in rows.problems.series()[0]


def test_the_widest_terms_give_way_to_the_budget():
    random = np.random.default_rng(0)
    table = labelled(x=random.random(9000), g=random.integers(0, 3000, 9000))
    encoding = encoding_of(table, "s(x) + s(C(g))")
    assert encoding.width == COLUMN_BUDGET + 1
    assert encoding.numbers[0].curve == encoding_of(table, "s(x)").numbers[0].curve
    counts = np.bincount(table["g"])
    kept = list(map(int, encoding.factors[0].levels))
    assert counts[kept].min() >= np.delete(counts, kept).max()

    wide = encoding_of(labelled(**{f"x{number}": random.random(200) for number in range(150)}), "s(.)")
    assert {term.width for term in wide.terms} == {COLUMN_BUDGET // 150}
