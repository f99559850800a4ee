"""What is known about a table besides its values: what its source declares, and how it was read."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from oddsmith.columns.options import Code, Codes, Options
from oddsmith.notes.note import Note


class ColumnFormat(Struct, frozen=True):
    """How a column of text was written in training. A model keeps this, and reads new values by it.

    These names are fields of the model file.

    Attributes:
        decimal: The decimal mark, if the column showed which it was.
        unit: The sign beside the numbers, such as $ or %.
        dates: Which comes first in a date, "day" or "month".
        grouped: Whether points set off thousands, beside a decimal comma.
        fractions: Whether 15% was read as 0.15, since the column held plain fractions too.
        last_year: The last year that a two-digit year can mean.
        na: Further values that meant missing.
        formatted: Whether some numbers weren't plain, as 1 250 isn't.
    """

    decimal: str | None = None
    unit: str | None = None
    dates: str | None = None
    grouped: bool = False
    fractions: bool = False
    last_year: int | None = None
    na: Codes = ()
    formatted: bool = False


class Coding(Struct, frozen=True):
    """What a typed source declares about a column of codes. The table holds the codes themselves.

    Attributes:
        labels: The value labels, by code.
        measure: SPSS's level of measurement, which is often just a default. It is "category" where the
            column is categories for certain, as in pandas.
        own_values: The categories that are numbers or booleans, by their text.
        is_ranked: False where the categories' order is only a listing.
        conflict: How two of the table's files label one code differently, if they do.
    """

    labels: Mapping[Code, str] = field(default_factory=dict)
    measure: Literal["nominal", "ordinal", "scale", "category"] | None = None
    own_values: Mapping[str, Any] = field(default_factory=dict)
    is_ranked: bool = True
    conflict: str | None = None


class Unusable(Struct, frozen=True):
    """Why a column of the source isn't in the table.

    `.` in a formula passes over such a column, unless its `kind` is "ambiguous".
    """

    kind: Literal["ambiguous", "empty_column", "unusable_column"]
    cause: str
    remedy: str

    @property
    def message(self) -> str:
        """The error for a user who asks for the column."""
        return f"{self.cause}. {self.remedy}"


class Metadata(Struct, frozen=True, kw_only=True):
    """Where a table came from, what its source declares, and how its columns were read.

    Attributes:
        options: The user's own reading options, without any hint from the file.
        notes: What the user must know about how the table was read.
        paths: The files that it was read from.
        separator: The field separator of a text file.
        decimal: The decimal mark to expect in text, from the user or else from the file's separator.
        dates: The order of day and month, if the user gave it.
        other_names: The line of each cell around a file's header that isn't a column's name.
        damaged: By row, the problem with each one that has the wrong number of fields and mustn't be
            scored. Only a table for scoring has any: for fitting, such a row is an error.
        codings: The value labels or categories that the source declares, by column.
        variable_labels: What the source calls each column in words, such as "Age at entry, years".
        weight: The column that the file itself names as its weight.
        index: The columns that hold a stored pandas index.

    The rest are filled in when the columns' types are inferred:

        formats: How each column that was parsed from text was written.
        level_codes: By column, the code of each level that was a value label.
        non_answers: By column, the codes that are labelled as no answer and occur among numbers.
        unusable: Why each column that was set aside isn't in the table.
    """

    options: Options = Options()
    notes: tuple[Note, ...] = ()
    paths: tuple[Path, ...] = ()
    separator: str | None = None
    decimal: str | None = None
    dates: str | None = None
    other_names: Mapping[str, int] = field(default_factory=dict)
    damaged: Mapping[int, str] = field(default_factory=dict)
    codings: Mapping[str, Coding] = field(default_factory=dict)
    variable_labels: Mapping[str, str] = field(default_factory=dict)
    weight: str | None = None
    index: tuple[str, ...] = ()

    formats: Mapping[str, ColumnFormat] = field(default_factory=dict)
    level_codes: Mapping[str, Mapping[str, Code]] = field(default_factory=dict)
    non_answers: Mapping[str, Codes] = field(default_factory=dict)
    unusable: Mapping[str, Unusable] = field(default_factory=dict)
