"""What every kind of variable promises. A curve that is added to `CURVE_CALLS` is tested here at once."""

from functools import cache

import numpy as np
import polars as pl
import pytest
from support import engines

import oddsmith as od
from oddsmith.api.model import fitted_of
from oddsmith.columns.frame_table import FrameTable
from oddsmith.formula.expand import expand
from oddsmith.formula.syntax import parse
from oddsmith.formula.terms.kinds import CURVE_CALLS
from oddsmith.formula.training_rows import FormulaReading
from oddsmith.sampling.splits import Selection

CURVES = [f"{call}(x, 3)" for call in CURVE_CALLS]
VARIABLES = ["x", "log(x)", "day", "site", "C(grade)", "pixel", *CURVES]
ROWS = 600


@cache
def table():
    random = np.random.default_rng(0)
    x = random.uniform(1, 5, ROWS)
    return pl.DataFrame(
        {
            "x": pl.Series(np.where(random.random(ROWS) < 0.05, np.nan, x), nan_to_null=True),
            "day": pl.Series(random.integers(19_000, 20_000, ROWS)).cast(pl.Date),
            "site": random.choice(["north", "North ", "east", "west", ""], ROWS),
            "grade": random.integers(1, 4, ROWS),
            "pixel": random.random((ROWS, 4)),
            "arm": random.choice(["p", "q"], ROWS),
            "y": random.random(ROWS) < np.sin(x) ** 2,
        }
    )


def fit(right):
    return od.fit(table(), f"y ~ {right}", missing="indicator")


@pytest.mark.parametrize("text", VARIABLES)
def test_names_ranges_and_counts_agree(text):
    (variable,) = fitted_of(fit(text)).equations.encoding.variables
    for every_level in (False, True):
        count = variable.column_count(every_level)
        assert len(variable.column_names(every_level)) == count
        assert variable.column_ranges(every_level).shape == (count, 2)
        assert (variable.column_spans(every_level) > 0).all()
    assert variable.is_sound()
    assert not variable.differs_from(variable)


@pytest.mark.parametrize("text", VARIABLES)
def test_partitions_give_the_columns_of_the_whole_table(text):
    whole = FrameTable(table())
    formula = expand(parse(f"y ~ {text}")[1], whole, lambda _: [])

    def summary(frame):
        return FormulaReading.of(formula, FrameTable(frame), keep_missing=True).summarise(
            Selection(None, None)
        )

    expected = summary(table()).freeze(whole)
    found = summary(table()[:3]).merged(summary(table()[3:250])).merged(summary(table()[250:])).freeze(whole)
    assert found.encoding.column_names == expected.encoding.column_names
    assert found.merged_spellings == expected.merged_spellings
    np.testing.assert_allclose(found.encoding.spans, expected.encoding.spans, rtol=1e-9)
    slots = [learned.encoding.slots(learned.values_of_table(whole)) for learned in (found, expected)]
    for one, other in zip(*slots, strict=True):
        np.testing.assert_array_equal(one.entries()[0], other.entries()[0])
        np.testing.assert_allclose(one.entries()[1], other.entries()[1], atol=1e-12)


@pytest.mark.parametrize("text", VARIABLES)
def test_the_file_and_an_export_give_the_same_scores(text, tmp_path):
    model = fit(text if text == "pixel" else f"{text} * arm")
    expected = model.predict(table())
    assert expected["probability"].null_count() == 0
    model.save(tmp_path / "model.json")
    assert od.load(tmp_path / "model.json").predict(table()).equals(expected)
    engines.assert_same(engines.run_sqlite(model, table()), expected)


@pytest.mark.parametrize("text", CURVES)
def test_a_complex_step_gives_a_curves_derivative(text):
    (number,) = fitted_of(fit(text)).equations.encoding.numbers
    values = np.linspace(-1, 7, 50)  # Beyond both ends of the training range.
    found = np.imag(number.columns(values + 1e-30j)) / 1e-30
    expected = np.subtract(number.columns(values + 1e-6), number.columns(values - 1e-6)) / 2e-6
    np.testing.assert_allclose(found, expected, atol=1e-7)
