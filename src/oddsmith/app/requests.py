"""What the page sends: the analysis, and which part of it is on screen."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct, field

from oddsmith.app.analysis import Analysis, ReadingChoices
from oddsmith.base.errors import DataError

# The tables that are worked out on request, by the names of their Python calls.
TABLES = {
    "crude_and_adjusted": "Crude and adjusted odds ratios",
    "characteristics": "Characteristics of the rows (Table 1)",
    "flow": "Flow of rows",
    "validate": "Internal validation, by the bootstrap",
    "marginal_effects": "Average marginal effects",
    "variance_inflation": "Variance inflation",
    "hosmer_lemeshow": "Hosmer-Lemeshow test",
    "lack_of_fit": "Lack of fit",
    "proportional_odds": "Test of proportional odds",
    "residuals": "Residuals and influence",
}


class Screen(Struct, frozen=True, kw_only=True):
    """What is being looked at. None of it changes a model, so it isn't saved.

    Attributes:
        table: One of `TABLES`.
        per: A column, whose groups are to be compared.
        file: New rows, with their own options for `reading`, the `reasons` to give, and their `time` column.
        validates: Whether a paper is to have internal validation, however long that takes.
        download: The kind of file that is wanted.
    """

    step: Literal["data", "model", "threshold", "use"] = "data"
    tab: str = "summary"
    table: str | None = None
    per: str | None = None
    file: str | None = None
    reading: ReadingChoices = field(default_factory=ReadingChoices)
    reasons: Annotated[int, Meta(ge=1)] | None = None
    time: str | None = None
    validates: bool = False
    download: str | None = None

    def __post_init__(self) -> None:
        if self.table is not None and self.table not in TABLES:
            raise ValueError("there is no such table")


class Asked(Struct, frozen=True):
    """The body of a request."""

    analysis: Analysis = field(default_factory=Analysis)
    screen: Screen = field(default_factory=Screen)


def read_request(body: bytes) -> Asked:
    """A body, checked."""
    try:
        return msgspec.json.decode(body, type=Asked)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"That choice can't be used: {error}. Undo it, or give another.") from error
