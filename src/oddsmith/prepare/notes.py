"""Notes on the columns and rows that a fit left out, filled in or merged."""

from collections.abc import Sequence

from msgspec import Struct

from oddsmith.base.words import amount, counted, listed, option
from oddsmith.notes.note import Note


class ReservedColumnsNote(Note, frozen=True, kw_only=True, tag="reserved"):
    """The dot in a formula passed over the `columns`, which have these `roles`."""

    kind = "reserved"
    roles: tuple[str, ...]

    @property
    def message(self) -> str:
        """The note in sentences."""
        which = listed([f"{name} ({role})" for name, role in zip(self.columns, self.roles, strict=True)])
        return f"Not used as predictors: {which}."


class IdentifiersNote(Note, frozen=True, kw_only=True, tag="identifier"):
    """The dot in a formula passed over the `columns`, which are these `kinds` of identifier."""

    kind = "identifier"
    kinds: tuple[str, ...]

    @property
    def message(self) -> str:
        """The note in sentences."""
        pairs = zip(self.columns, self.kinds, strict=True)
        which = listed([f"{name or 'the unnamed column'} ({kind})" for name, kind in pairs])
        return f"Left out of the predictors: {which}. To use such a column, name it in the formula."


class NothingToLearnNote(Note, frozen=True, kw_only=True, tag="nothing_to_learn"):
    """`s(.)` passed over the `columns`, once their training values were known."""

    kind = "nothing_to_learn"

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"Left out of the predictors: {listed(self.columns)}. A column gives nothing to learn if its "
            "training rows all have one value, or each a text of its own."
        )


class AveragedLevelsNote(Note, frozen=True, kw_only=True, tag="averaged_levels"):
    """A shrunk factor `kept` so many levels, and `left_out` the rarer ones."""

    kind = "averaged_levels"
    kept: int
    left_out: int

    @property
    def message(self) -> str:
        """The note in sentences."""
        return (
            f"Of the {self.kept + self.left_out:,} levels of {self.columns[0]}, all but the commonest "
            f"{self.kept:,} score as the average level."
        )


class ClassLoss(Struct, frozen=True, forbid_unknown_fields=True):
    """The weight that one class `lost`, of its `total`."""

    label: str
    lost: float
    total: float

    def __str__(self) -> str:
        name = self.label
        # After a count, a bare number or "yes" wouldn't read as a label.
        if not name[:1].isalpha() or len(name) < 2 or name.lower() in ("yes", "no", "true", "false"):
            name = f"labelled {name}"
        return f"{amount(self.lost)} of the {amount(self.total)} {name} ({self.lost / self.total:.0%})"


class IncompleteRowsNote(Note, frozen=True, kw_only=True, tag="incomplete_rows"):
    """A fit left out so many `rows` for missing values in the `columns`.

    Attributes:
        by_class: What each class lost, unless none of those rows had a label.
        could_keep: Whether it is worth suggesting that they be kept.
        groups: Those of the columns that name a row's group or matched set, which no flag can stand for.
    """

    kind = "dropped_rows"
    rows: float
    rows_by_column: tuple[float, ...]
    by_class: tuple[ClassLoss, ...]
    is_split: bool
    could_keep: bool
    groups: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """The note in sentences."""
        pairs = zip(self.columns, self.rows_by_column, strict=True)
        where = listed([f"{name} ({amount(rows)})" for name, rows in pairs])
        sentences = [f"{counted(self.rows, 'row')} left out for missing values in {where}."]
        if self.by_class:
            losses = [str(each) for each in self.by_class]
            if len(losses) == 2:  # The event comes first.
                losses.reverse()
            sentences.append(f"That is {listed(losses)}.")
            if self.is_split:
                sentences.append("Those in held-out parts count as unscored.")
            if self.groups:
                sentences.append(f"A row can't be fitted without its {listed(self.groups)}, so fill that in.")
            if self.could_keep:
                which = "the others" if self.groups else "them"
                ways = f"{option('missing', 'indicator')} or {option('missing', 'impute')}"
                sentences.append(f"To keep {which}, use {ways}.")
        return " ".join(sentences)


class MergedLevelsNote(Note, frozen=True, kw_only=True, tag="merged_levels"):
    """In one factor, each of `spellings` was merged into one level, as were so many `more` sets."""

    kind = "merged_levels"
    spellings: tuple[tuple[str, ...], ...]
    more: int = 0

    @classmethod
    def of(cls, factor: str, spellings: Sequence[tuple[str, ...]]) -> "MergedLevelsNote":
        """The note keeps only the spellings that it shows."""
        shown = tuple(spellings if len(spellings) <= 3 else spellings[:2])
        return cls(columns=(factor,), spellings=shown, more=len(spellings) - len(shown))

    @property
    def message(self) -> str:
        """The note in sentences."""
        levels = [" = ".join(f'"{text}"' for text in level) for level in self.spellings]
        if self.more:
            levels.append(f"{self.more:,} more")
        return f"In {self.columns[0]}, spellings of one level were merged: {listed(levels)}."


class FilledNote(Note, frozen=True, kw_only=True, tag="filled"):
    """Missing values were kept in the `columns`. Those that aren't `factors` are numbers."""

    kind = "filled"
    factors: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """The note in sentences."""
        ways = []
        if numbers := [name for name in self.columns if name not in self.factors]:
            ways.append(f"as the training mean plus a flag in {listed(numbers)}")
        if self.factors:
            ways.append(f"as a level of their own in {listed(self.factors)}")
        return f"Missing values were kept {'; and '.join(ways)}."
