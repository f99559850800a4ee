"""What is wrong with each of some new rows, gathered a column at a time."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Flags, Integers, Numbers
from oddsmith.base.forks import require_polars
from oddsmith.columns.levels import casts_to_text

_LONGEST_QUOTE = 40
_NO_PROBLEM = pl.Series("problem", [None], pl.String)

# Part of a problem's sentence: fixed text, or a value for every row.
Phrase = str | pl.Series | Numbers


class Problems:
    """A `fatal` problem makes its row `unusable`. The others go along with the row's score."""

    def __init__(self, rows: int) -> None:
        self.unusable = np.zeros(rows, dtype=bool)
        self._found: list[pl.DataFrame] = []

    def __bool__(self) -> bool:
        return bool(self._found)

    def report(self, chosen: Flags, *phrases: Phrase, fatal: bool = True) -> None:
        """Give the chosen rows a problem, which is the phrases joined."""
        if not chosen.any():
            return
        require_polars("Describing the problems in these rows")
        rows = np.flatnonzero(chosen)
        texts = [phrase if isinstance(phrase, str) else _shown(phrase[rows]) for phrase in phrases]
        self._add(rows, pl.concat_str(map(pl.lit, texts)), fatal)

    def overrule(self, problems: dict[int, str]) -> None:
        """Replace all that was said of some rows, whose fields turn out to be out of place."""
        rows = np.array(list(problems))
        self._found = [found.filter(~np.isin(found["row"], rows)) for found in self._found]
        self._add(rows, pl.lit(pl.Series(list(problems.values()))), fatal=True)

    def _add(self, rows: Integers, text: pl.Expr, fatal: bool) -> None:
        self.unusable[rows] |= fatal
        self._found.append(pl.DataFrame({"row": rows}).with_columns(text=text, fatal=fatal))

    def commonest_fatal(self) -> str | None:
        """The first row's wording of the problem that left the most rows unscored."""
        fatal = [found for found in self._found if len(found) and found["fatal"][0]]
        return str(max(fatal, key=len)["text"][0]) if fatal else None

    def series(self) -> pl.Series:
        """Each row's problems, the fatal ones first; null where there are none."""
        result = _NO_PROBLEM.new_from_index(0, len(self.unusable))
        if not self._found:
            return result
        found = pl.concat(self._found).sort("fatal", descending=True, maintain_order=True)
        sentence = pl.col("text").unique(maintain_order=True).str.join("; ")
        joined = found.group_by("row").agg(sentence).sort("row")
        return result.scatter(joined["row"], joined["text"])


def _shown(values: pl.Series | Numbers) -> pl.Series:
    series = pl.Series(values)
    if not casts_to_text(series):
        series = pl.Series([str(value) for value in series.to_list()])
    text = series.cast(pl.String).fill_null("")
    if series.dtype.is_float():
        text = text.str.strip_suffix(".0")
    return text.str.slice(0, _LONGEST_QUOTE)
