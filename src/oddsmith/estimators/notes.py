"""The notes about how a model was estimated. `explain.py` says which a fit gets."""

import math
from typing import ClassVar

from msgspec import Struct

from oddsmith.base.words import amount, counted, listed, option
from oddsmith.formula.syntax import quoted
from oddsmith.notes.note import Note

_PERFECTLY = "the labels of some or all rows perfectly"


class _Fact(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="fact"):
    """A part of a note."""

    @property
    def words(self) -> str:
        """The fact as a clause."""
        raise NotImplementedError


# What separates the labels.


class SeparatedLevel(_Fact, frozen=True, kw_only=True, tag="level"):
    """A level with this weight of `rows`, in which the labels that are `absent` never occur."""

    factor: str
    level: str
    rows: float
    present: tuple[str, ...]
    absent: tuple[str, ...]

    @property
    def words(self) -> str:
        """Its one label, or else those that it lacks."""
        where = f"{self.factor} = {self.level}"
        if len(self.present) > 1:
            return f"no row with {where} is labelled {listed(self.absent, most=3, joiner='or')}"
        return f"all {amount(self.rows)} rows with {where} are {self.present[0]}"


class FewSeparatedLevels(_Fact, frozen=True, kw_only=True, tag="few_levels"):
    """Few enough levels to name. The `small` ones, each a factor and its level, keep their labels private."""

    levels: tuple[SeparatedLevel, ...]
    small: tuple[tuple[str, str], ...]

    @property
    def words(self) -> str:
        """Each level in turn."""
        clauses = [level.words for level in self.levels]
        if self.small:
            names = listed([f"{factor} = {level}" for factor, level in self.small])
            verb = "has" if len(self.small) == 1 else "have"
            clauses.append(f"{names} {verb} too few rows to show every label")
        return listed(clauses)


class ManySeparatedLevels(_Fact, frozen=True, kw_only=True, tag="many_levels"):
    """Too many levels to name. The `largest` is an example, unless even that is small."""

    count: int
    factors: tuple[str, ...]
    largest: SeparatedLevel | None

    @property
    def words(self) -> str:
        """Their count, and the example."""
        clause = f"in {self.count:,} levels of {listed(self.factors)}, some label never occurs"
        if self.largest is None:
            return clause
        return f"{clause}; for one, {self.largest.words}"


class SeparatingColumns(_Fact, frozen=True, kw_only=True, tag="columns"):
    """Columns, of these `terms`, each of which separates the labels by itself."""

    names: tuple[str, ...]
    terms: tuple[str, ...]

    @property
    def words(self) -> str:
        """Their names, or their count where a few terms have many."""
        which = listed(self.names, most=5)
        if len(self.names) > max(5, len(self.terms)):
            which = f"{len(self.names):,} columns of {listed(self.terms, most=4)}"
        if len(self.names) > 1:
            which = f"each of {which}"
        return f"{which} predicts {_PERFECTLY}"


class SeparatingTerms(_Fact, frozen=True, kw_only=True, tag="terms"):
    """Terms that separate the labels together."""

    terms: tuple[str, ...]

    @property
    def words(self) -> str:
        """Their names."""
        return f"a combination of the columns of {listed(self.terms)} predicts {_PERFECTLY}"


class DecidingFactors(_Fact, frozen=True, kw_only=True, tag="factors"):
    """Factors that give every row's label."""

    factors: tuple[str, ...]

    @property
    def words(self) -> str:
        """Their names."""
        return f"each level of {listed(self.factors)} has only one label"


class TooManyCoefficients(_Fact, frozen=True, kw_only=True, tag="wide"):
    """Too many coefficients for the `rows`, of which the `rarer` lie outside the commonest label."""

    coefficients: int
    rows: float
    rarer: float

    @property
    def words(self) -> str:
        """The three counts."""
        return (
            f"there are {self.coefficients:,} coefficients for {counted(self.rows, 'row')}, "
            f"{amount(self.rarer)} of them outside the commonest label, so they can predict {_PERFECTLY}"
        )


class AllColumnsTogether(_Fact, frozen=True, kw_only=True, tag="whole"):
    """Separation that was first seen in some levels, and proved to be of the whole table."""

    @property
    def words(self) -> str:
        """No term is singled out."""
        return "the columns together predict the labels of all or nearly all rows perfectly"


Cause = (
    FewSeparatedLevels
    | ManySeparatedLevels
    | SeparatingColumns
    | SeparatingTerms
    | DecidingFactors
    | TooManyCoefficients
    | AllColumnsTogether
)


# How the model was fitted, where that wasn't by maximum likelihood.


class ByFirth(_Fact, frozen=True, kw_only=True, tag="firth"):
    """Firth's method, after which predictions add a `correction` to the intercept."""

    correction: float

    @property
    def words(self) -> str:
        """The rest of a sentence that starts "Fitted by"."""
        shown = round(self.correction, 9) + 0.0  # Adding zero turns -0 into 0.
        return (
            f"Firth's method, which always gives finite estimates. Predictions add {shown:.3g} to the "
            "intercept, so that predicted events total the observed."
        )


class ByPenalty(_Fact, frozen=True, kw_only=True, tag="penalty"):
    """Ridge, the lasso or the elastic net."""

    method: str
    strength: float
    cross_validated: bool

    @property
    def words(self) -> str:
        """The rest of a sentence that starts "Fitted by"."""
        chosen = " chosen by cross-validation" if self.cross_validated else ""
        return (
            f"{self.method} with strength {self.strength:.4g}{chosen}. The estimates are shrunk towards "
            "zero, so they have no standard errors or p-values."
        )


class ShrunkLevels(_Fact, frozen=True, kw_only=True, tag="shrunk"):
    """A factor with so many `separated` levels that all were shrunk, with this `variance`."""

    factor: str
    separated: int
    variance: float

    @property
    def words(self) -> str:
        """Two whole sentences."""
        return (
            f"{self.factor} has {self.separated:,} levels in which some label never occurs. So all its "
            "levels are shrunk towards their mean, as random intercepts with a standard deviation of "
            f"{math.sqrt(self.variance):.2g}, and have no intervals."
        )


# The notes.


class PenaltyNote(Note, frozen=True, kw_only=True, tag="penalty"):
    """The user asked for a penalty."""

    kind: ClassVar[str] = "penalty"
    fitted_by: ByFirth | ByPenalty

    @property
    def message(self) -> str:
        """The method, and what it means for the estimates."""
        return f"Fitted by {self.fitted_by.words}"


class SeparationNote(Note, frozen=True, kw_only=True, tag="separation"):
    """Separation made the fit fall back to another method.

    The last three fields are remedies, for a fallback that has no standard errors.
    """

    kind: ClassVar[str] = "separation"
    cause: Cause
    fitted_by: ByFirth | ByPenalty
    firth_would_do: bool = False
    has_rare_levels: bool = False
    first_to_drop: tuple[str, ...] = ()

    @property
    def message(self) -> str:
        """The cause, the fallback, and how to get standard errors if there are none."""
        message = (
            f"Separation: {self.cause.words}. No maximum-likelihood estimate exists, "
            f"and the model was fitted by {self.fitted_by.words}"
        )
        if isinstance(self.fitted_by, ByPenalty):
            message += f" To get those, {self._remedy()}."
        return message

    def _remedy(self) -> str:
        remedy = "use fewer columns"
        if isinstance(self.cause, DecidingFactors):
            remedy = f"leave out {listed(self.cause.factors, most=4)}"
        if self.has_rare_levels:
            remedy += ", or merge rare levels"
        if self.first_to_drop:
            remedy += f", starting without {listed(self.first_to_drop, joiner='or')}"
        if self.firth_would_do:
            remedy = f"use Firth's method with {option('penalty', 'firth')}, or {remedy}"
        return remedy


class UnboundedLevelsNote(Note, frozen=True, kw_only=True, tag="unbounded_levels"):
    """So many levels are separated, and no other estimate is affected."""

    kind: ClassVar[str] = "separation"
    cause: Cause
    levels: int

    @property
    def message(self) -> str:
        """The levels, and that the rest stands."""
        whose = "its estimate is" if self.levels == 1 else "their estimates are"
        return f"Separation: {self.cause.words}. So {whose} unbounded on one side; no other term is affected."


class PartialSeparationNote(Note, frozen=True, kw_only=True, tag="partial_separation"):
    """Only some rows are separated, so the fit is the limit of maximum likelihood.

    Attributes:
        cause: of the unbounded estimates, if there are any.
        unbounded: the terms that have them.
        has_other_causes: whether some of those terms lie outside the cause.
        references: the factors whose reference level is separated.
        shrunk: the factors whose levels were shrunk.
        has_bounded: whether any estimate has a finite maximum.
        has_odds_ratios: whether the link gives them.
    """

    kind: ClassVar[str] = "separation"
    cause: Cause | None = None
    unbounded: tuple[str, ...] = ()
    has_other_causes: bool = False
    references: tuple[str, ...] = ()
    shrunk: tuple[ShrunkLevels, ...] = ()
    has_bounded: bool
    has_odds_ratios: bool = True

    @property
    def message(self) -> str:
        """What is unbounded, what is shrunk, and what is neither."""
        sentences = []
        if self.cause is not None:
            opening = "In all," if self.has_other_causes else "So"
            sentences += [
                f"{self.cause.words}.",
                f"{opening} some estimates for {listed(self.unbounded)} would be infinite.",
                "A weak prior keeps those finite, and their intervals are one-sided or left out.",
            ]
        if self.references:
            contrasts = "ratios" if self.has_odds_ratios else "contrasts"
            sentences.append(
                f"That includes {contrasts} against the reference level of "
                f"{listed(self.references, most=3)}; to compare the other levels, "
                f"name another with C({quoted(self.references[0])}, reference=...)."
            )
        sentences += [factor.words for factor in self.shrunk]
        if self.has_bounded:
            sentences.append("The other estimates are by maximum likelihood.")
        return f"Separation: {' '.join(sentences)}"


class AliasedNote(Note, frozen=True, kw_only=True, tag="aliased"):
    """The `columns`, of these `terms`, have no estimate. So many of them are `constant`."""

    kind: ClassVar[str] = "aliased"
    terms: tuple[str, ...]
    constant: int

    @property
    def message(self) -> str:
        """Which columns, and why."""
        causes = []
        if self.constant:
            causes.append("constant")
        if self.constant < len(self.columns):
            causes.append("a combination of earlier columns")
        which = listed(self.columns)
        if len(self.columns) > 6:
            which = f"{len(self.columns):,} columns of {listed(self.terms, most=4)}"
        subject = "it is" if len(self.columns) == 1 else "each is"
        return f"No estimate for {which}: {subject} {' or '.join(causes)} in the training rows."


class CollinearNote(Note, frozen=True, kw_only=True, tag="collinear"):
    """The `columns` are all but aliased."""

    kind: ClassVar[str] = "collinear"

    @property
    def message(self) -> str:
        """Which terms."""
        terms = listed(self.columns)
        return f"Very nearly a combination of other columns, so its estimate is unstable: {terms}."


class StepwiseNote(Note, frozen=True, kw_only=True, tag="stepwise"):
    """A stepwise search by this `criterion` left out the `columns`."""

    kind: ClassVar[str] = "selection"
    criterion: str

    @property
    def message(self) -> str:
        """What was left out, and why there are no tests."""
        criterion = "AICc" if self.criterion == "aicc" else "BIC"
        return (
            f"Terms were chosen stepwise by {criterion}, which left out {listed(self.columns) or 'none'}. "
            "The same rows chose and fitted them, so standard errors and p-values would flatter the model, "
            "and there are none. Judge it on held-out rows."
        )
