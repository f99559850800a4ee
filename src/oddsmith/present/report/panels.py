"""The pieces that the report's sections are laid out from."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith.decision.scores import Scores
from oddsmith.present.charts.pictures import Picture
from oddsmith.present.charts.style import Spec
from oddsmith.present.sections import Grid

_SPLITS = {"data": "Given rows", "scores": "All rows", "out-of-fold": "Out of fold"}


@dataclass(frozen=True)
class Panel:
    """A title and a sentence over any of a chart, small charts with captions, pictures and a table."""

    title: str
    caption: str = ""
    chart: Spec | None = None
    multiples: Sequence[tuple[str, Spec]] = ()
    pictures: Sequence[Picture] = ()
    table: Grid | None = None
    key: Sequence[str] = ()  # Splits, for charts that share a legend.
    scale: tuple[str, str] | None = None  # The two ends of the pictures' colours.
    wide: bool = False
    folded: bool = False


def split_title(split: str) -> str:
    return _SPLITS.get(split, split.capitalize())


def rows_title(split: str, fitted: bool) -> str:
    """As in "on the test rows"."""
    if fitted:
        return (
            "the rows it was fitted to"
            if split == "train"
            else "these rows, which include those it was fitted to"
        )
    return {
        "data": "the rows given",
        "scores": "these rows",
        "out-of-fold": "the training rows, out of fold",
    }.get(split, f"the {split} rows")


def without_intervals(scores: Scores) -> bool:
    """An interval on fitted rows would be for a figure that flatters the model."""
    return scores.fitted or not (scores.swept.events and scores.swept.others)
