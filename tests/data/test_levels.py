import numpy as np
import polars as pl
import pytest

from oddsmith.columns.levels import distinct_values, match_names, recode, to_levels, value_name
from oddsmith.io.reading import load


def match_levels(series, names):
    codes, values = distinct_values(series)
    return recode(codes, match_names([value_name(value) for value in values], names))


@pytest.mark.parametrize(
    ("values", "dtype", "names", "codes"),
    [
        (["b", "Z", None, "a", " "], pl.String, ("a", "b", "Z"), [1, 2, -1, 0, -1]),
        (["z", "é", "f"], pl.Categorical, ("é", "f", "z"), [2, 0, 1]),
        (["low", "high", None], pl.Enum(["low", "mid", "high"]), ("low", "high"), [0, 1, -1]),
        (["10", "9", "02"], pl.String, ("02", "9", "10"), [2, 1, 0]),
        ([10.0, float("nan"), 2.5, None], pl.Float64, ("2.5", "10"), [1, -1, 0, -1]),
        ([0.1, 0.3], pl.Float32, ("0.1", "0.3"), [0, 1]),
        ([10, None, -2], pl.Int64, ("-2", "10"), [1, -1, 0]),
        ([127, -128], pl.Int8, ("-128", "127"), [1, 0]),
        ([2**63 + 1, 2**63], pl.UInt64, (str(2**63), str(2**63 + 1)), [1, 0]),
        ([True, None, False], pl.Boolean, ("False", "True"), [1, -1, 0]),
        ([None, None], pl.String, (), [-1, -1]),
        ([None], pl.Null, (), [-1]),
        ([], pl.String, (), []),
    ],
)
def test_any_column_gives_codes_and_names(values, dtype, names, codes):
    levels = to_levels(pl.Series(values, dtype=dtype))
    assert (levels.names, levels.codes.tolist()) == (names, codes)


def test_spellings_merge_under_the_commonest():
    levels = to_levels(pl.Series(["yes ", "Yes", "Yes", "No", "m", "M", "M"]))
    assert levels.names == ("M", "No", "Yes")
    assert set(levels.merged) == {("Yes", "yes "), ("M", "m")}


@pytest.mark.parametrize("genotypes", [["aa", "Aa", "AA"], ["a", "A"], ["aabb", "AaBb", "AABB"]])
def test_genotypes_keep_their_case(genotypes):
    levels = to_levels(pl.Series([*genotypes, genotypes[0] + " "]))
    assert levels.names == tuple(genotypes)
    assert match_levels(pl.Series(genotypes), levels.names).tolist() == list(range(len(genotypes)))


def test_long_columns_decode_to_themselves():
    series = pl.Series(np.random.default_rng(0).integers(0, 3000, 300_000)).cast(pl.String) + "x"
    for column in (series, pl.concat([series[:7], series[7:]]), series.cast(pl.Categorical)[::50]):
        levels = to_levels(column)
        assert pl.Series(levels.names).gather(levels.codes).to_list() == column.to_list()


@pytest.mark.parametrize(
    ("values", "names", "codes"),
    [
        ([" EAST", "south", None, "N/A", "", "unknown"], ["east", "west"], [0, -2, -1, -1, -1, -2]),
        (["NA", "n/a"], ["EU", "NA"], [1, -1]),
        (["01", "2.0", "3", "1,000"], ["1", "2"], [0, 1, -2, -2]),
        ([1.0, float("nan")], ["01", "02"], [0, -1]),
        ([1], ["01", "001"], [-2]),
        (["true", "FALSE", "1", "no"], ["False", "True"], [1, 0, 1, 0]),
        (["N", "0", "f"], ["F", "M"], [-2, -2, 0]),
        (["aA"], ["aa", "Aa", "AA"], [-2]),
    ],
)
def test_new_data_matches_known_levels(values, names, codes):
    assert match_levels(pl.Series(values), names).tolist() == codes


def test_a_long_text_column_has_the_levels_of_a_short_one():
    short = pl.DataFrame({"site": ["south", "north", "North ", "north", "n/a"]})
    levels = to_levels(load(pl.concat([short] * 5000)).frame["site"])
    assert levels.names == ("north", "south")
    assert levels.codes[:5].tolist() == [1, 0, 0, 0, -1]


def test_a_no_break_space_is_a_space():
    cities = pl.Series(["New York", "New\xa0York", "New York", "Rome"])
    assert to_levels(cities).names == ("New York", "Rome")
    assert match_levels(cities, ["Rome", "New York"]).tolist() == [1, 1, 1, 0]
