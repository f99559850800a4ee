"""The notes about matched sets. `explain.py` says which a fit gets."""

from typing import ClassVar

from oddsmith.base.words import counted, listed
from oddsmith.formula.syntax import quoted
from oddsmith.notes.note import Note


class MatchedSetsNote(Note, frozen=True, kw_only=True, tag="matched_sets"):
    """The matched sets that the `columns` name. Its fields are those of `SetCounts`."""

    kind: ClassVar[str] = "matched_sets"
    sets: int
    rows: float
    cases: float
    smallest: float
    largest: float
    uninformative_sets: int
    uninformative_rows: float

    @property
    def message(self) -> str:
        """What the model compares, and what it can't use."""
        text = (
            f"Cases are compared with controls within {counted(self.sets, 'matched set')} of "
            f"{':'.join(self.columns)}, so there are odds ratios, but no intercept and no probabilities."
        )
        if not self.uninformative_sets:
            return text
        others = counted(self.uninformative_sets, "other set")
        rows = counted(self.uninformative_rows, "row")
        if self.uninformative_sets == 1:
            return f"{text} {others}, of {rows}, has only cases or only controls, and so adds nothing."
        return f"{text} {others}, of {rows} in all, have only cases or only controls, and so add nothing."


class ConstantInSetsNote(Note, frozen=True, kw_only=True, tag="constant_in_sets"):
    """The `columns` never differ between a case and its controls."""

    kind: ClassVar[str] = "aliased"

    @property
    def message(self) -> str:
        """Which columns, and what can still be asked of them."""
        subject = "it is" if len(self.columns) == 1 else "each is"
        return (
            f"No estimate for {listed(self.columns)}: {subject} constant within every matched set that has "
            "both labels, so the matching already allows for it. Its interactions can still be estimated."
        )


class MatchedFactorNote(Note, frozen=True, kw_only=True, tag="matched_factor"):
    """The one factor in `columns` has so many `levels`, which look like matched sets."""

    kind: ClassVar[str] = "matched_factor"
    levels: int

    @property
    def message(self) -> str:
        """Why the estimates are wrong, and the formula that is right."""
        name = self.columns[0]
        return (
            f"The {self.levels:,} levels of {name} look like matched sets. A coefficient for each biases the "
            "other terms: with pairs, maximum likelihood squares their odds ratios. "
            f"Write strata({quoted(name)}) in its place, for conditional logistic regression."
        )
