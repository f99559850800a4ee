"""The pieces that the report's sections are laid out from."""

from collections.abc import Sequence
from dataclasses import dataclass

from oddsmith.present.charts.matrix import Matrix
from oddsmith.present.charts.pictures import Picture
from oddsmith.present.charts.style import Spec
from oddsmith.present.sections import Grid


@dataclass(frozen=True)
class Panel:
    """A title and a sentence over any of a chart, small charts with captions, pictures and tables."""

    title: str
    caption: str = ""
    chart: Spec | None = None
    multiples: Sequence[tuple[str, Spec]] = ()
    pictures: Sequence[Picture] = ()
    matrix: Matrix | None = None
    table: Grid | None = None
    key: Sequence[str] = ()  # Splits, for charts that share a legend.
    scale: str = ""  # The size at either end of the pictures' colours.
    wide: bool = False
    folded: bool = False
