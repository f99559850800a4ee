"""All that a user has chosen. The page edits it, and it is saved as a file that every later release opens.

So the format only grows, by fields with defaults. It names the table's file, and holds none of its rows.
"""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from oddsmith.base.errors import DataError

FORMAT = "oddsmith-analysis"
VERSION = 1
MOST_BYTES = 2**21
MOST_MODELS = 12

Code = int | float | str
Shape = Literal["plain", "curve", "bins", "log"]


class _SavedPart(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A part of the file."""


class ReadingChoices(_SavedPart, frozen=True, kw_only=True):
    """The options of `read`."""

    sheet: str | int | None = None
    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    header: int | None = None
    skip: list[int] | None = None
    last_year: int | None = None
    na: dict[str, list[Code]] = {}


class TableSource(_SavedPart, frozen=True, kw_only=True):
    """The table's file, by name. Images may have a file of `labels`, and labels to `keep`."""

    file: str = ""
    reading: ReadingChoices = field(default_factory=ReadingChoices)
    labels: str | None = None
    keep: list[str] = []


class Rows(_SavedPart, frozen=True, kw_only=True):
    """What the rows are, and which are held out. Every model shares this, so that they can be compared.

    Attributes:
        weighting: Whether the weights count rows, or are a survey's. A survey may have `strata`.
        cluster: A column, False for none, or None for any identifier that repeats.
        split: Shares, or a column that gives each row's part.
    """

    weights: str | None = None
    weighting: Literal["frequency", "sampling"] = "frequency"
    strata: str | None = None
    cluster: str | bool | None = None
    split: list[int] | str | None = None
    subject: str | None = None
    time: str | None = None
    seed: Annotated[int, Meta(ge=0)] = 0


class TickedColumn(_SavedPart, frozen=True, kw_only=True):
    """A predictor, and how it enters the model."""

    column: str
    shape: Shape = "plain"


class Candidate(_SavedPart, frozen=True, kw_only=True):
    """One of the models that are kept side by side.

    Attributes:
        finds_pairs: Whether the fit looks for interactions itself.
        groups: Columns whose groups each have a random intercept.
        sets: The column of matched sets.
        formula: The right side as the user typed it, in place of all the above.
        points: Whether it is rounded to a scorecard.
        shows_test: Whether the user has uncovered its test rows.
    """

    name: str = "Model 1"
    terms: list[TickedColumn] = []
    interactions: list[tuple[str, str]] = []
    finds_pairs: bool = False
    groups: list[str] = []
    sets: str | None = None
    formula: str | None = None
    link: str | None = None
    missing: str | None = None
    penalty: str | None = None
    points: bool = False
    rule: str | None = None
    confidence: float | None = None
    prevalence: float | None = None
    shows_test: bool = False


class Analysis(_SavedPart, frozen=True, kw_only=True):
    """The whole of it.

    Attributes:
        categories: The columns that are taken as categories, each with its reference level if one is chosen.
        order: The outcome's labels from lowest to highest, if they have an order.
        current: The place of the model that is on screen.
    """

    format: str = FORMAT
    version: int = VERSION
    source: TableSource = field(default_factory=TableSource)
    categories: dict[str, str | None] = {}
    outcome: str | None = None
    event: str | None = None
    order: list[str] | None = None
    rows: Rows = field(default_factory=Rows)
    models: Annotated[list[Candidate], Meta(min_length=1, max_length=MOST_MODELS)] = field(
        default_factory=lambda: [Candidate()]
    )
    current: int = 0

    def __post_init__(self) -> None:
        if not 0 <= self.current < len(self.models):
            raise ValueError("its current model is not among its models")

    @property
    def model(self) -> Candidate:
        """The one on screen."""
        return self.models[self.current]


class _Heading(Struct):
    format: str
    version: int


def is_analysis(content: bytes) -> bool:
    """Whether a file's first bytes say that it is one."""
    return content.lstrip().startswith(b"{") and f'"{FORMAT}"'.encode() in content[:100]


def read_analysis(content: bytes) -> Analysis:
    """The analysis in a saved file."""
    try:
        version = msgspec.json.decode(content, type=_Heading).version
        if version <= VERSION:
            return msgspec.json.decode(content, type=Analysis)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"The saved analysis is damaged: {error}. Open another copy of it.") from error
    raise DataError(
        f"The saved analysis has format {version}, and this oddsmith reads up to {VERSION}. Upgrade oddsmith."
    )


def saved_text(analysis: Analysis) -> bytes:
    """The file's content."""
    return msgspec.json.format(msgspec.json.encode(analysis), indent=2) + b"\n"
