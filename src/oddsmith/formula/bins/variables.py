"""A number or a factor inside `bins()`. Its values are the plain kind's, and only its columns differ."""

from itertools import pairwise
from typing import Any, Self

import numpy as np
from msgspec import structs

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.graph import NULL, Node, apply, case, pick, steps
from oddsmith.base.records import replace
from oddsmith.columns.levels import MISSING, UNSEEN
from oddsmith.formula.bins.binning import NO_BIN, Binning, number_places
from oddsmith.formula.new_rows.columns import NewColumns
from oddsmith.formula.terms.factor import Factor, LearnedFactor
from oddsmith.formula.terms.interface import GraphInputs, LearnedVariable, Variable
from oddsmith.formula.terms.number import Number

_SECONDS_A_DAY = 86_400
_MOST_DAYS = 1e6


class BinnedNumber(Number, frozen=True, tag="binned number", omit_defaults=True):
    """A column of numbers or dates, cut at its `binning`'s edges."""

    binning: Binning = Binning()

    @classmethod
    def of(cls, number: Number, binning: Binning) -> Self:
        """The number with these bins."""
        return cls(**structs.asdict(number), binning=binning)

    @property
    def size(self) -> int:
        """The number of bins, with the one for missing."""
        return len(self.binning.edges) + 2

    @property
    def can_interact(self) -> bool:
        """Bins can only be added."""
        return False

    @property
    def formula_text(self) -> str:
        """With any edges that were given."""
        if not self.binning.given:
            return f"bins({super().formula_text})"
        edges = [f'"{text}"' if self.is_time else text for text in self._edge_texts()]
        return f"bins({super().formula_text}, edges=[{', '.join(edges)}])"

    @property
    def nature(self) -> str:
        """With two bins it would have an odds ratio."""
        return "one bin only"

    def bin_labels(self) -> list[str | None]:
        """Each bin in words, such as `25 to < 40`. None for one in which no row can be scored."""
        edges = self._edge_texts()
        missing = "missing" if self.filled else None
        if not edges:
            return ["any", missing]
        between = [f"{low} to < {high}" for low, high in pairwise(edges)]
        return [f"< {edges[0]}", *between, f">= {edges[-1]}", missing]

    def _edge_texts(self) -> list[str]:
        """With every digit that they have, so that the card reads as the model scores."""
        if not self.is_time:
            return [repr(edge + 0.0).removesuffix(".0") for edge in self.binning.edges]
        moments = [str(np.datetime64(round(edge * _SECONDS_A_DAY), "s")) for edge in self.binning.edges]
        return [moment.removesuffix("T00:00:00").replace("T", " ") for moment in moments]

    def bin_columns(self) -> Floats:
        """(bins, columns): what a row in each bin has in the design matrix."""
        binning = self.binning
        if binning.scores or not binning.given:
            return np.array(binning.scores or [0.0] * self.size)[:, None]
        indicators = np.eye(self.size)[:, 1 : self.size - (not self.flagged)]
        if binning.counts and not self.flagged:  # A missing value then scores as the average row.
            indicators[-1] = np.average(indicators, axis=0, weights=binning.counts)
        return indicators

    def columns(self, values: Floats) -> list[Floats]:
        """NaN where the row can't be scored."""
        values = np.real(values)
        places = number_places(self.binning.edges, values)
        columns = list(self.bin_columns().T.take(places, axis=1))
        is_unusable = np.isinf(values) if self.filled else ~np.isfinite(values)
        return [np.where(is_unusable, np.nan, each) for each in columns] if is_unusable.any() else columns

    def column_names(self, every_level: bool = False) -> list[str]:
        """`bins(age)`, or with given edges `age[25 to < 40]` and so on."""
        if self.binning.scores or not self.binning.given:
            return [f"bins({self.name})"]
        labels = self.bin_labels()[1 : self.size - (not self.flagged)]
        return [f"{self.name}[{label}]" for label in labels]

    def column_ranges(self, every_level: bool = False) -> Floats:
        """Over its bins."""
        table = self.bin_columns()
        return np.column_stack([table.min(axis=0), table.max(axis=0)])

    @property
    def gap_remark(self) -> str:
        """No mean is filled in."""
        return "so it was scored as the average"

    def lookup_node(self, inputs: GraphInputs, by_bin: Floats, name: str) -> Node:
        """For an export: the one of these numbers that belongs to the row's bin."""
        filled, _ = self.filled_nodes(inputs)
        value = apply("finite", filled)  # Infinity would pass for a value in the first bin or the last.
        if self.binning.edges:
            known = steps(name, self.binning.edges, by_bin[:-1], value)
        else:
            known = case([(apply("null", value), NULL)], float(by_bin[0]))
        if not self.filled:
            return known
        return case([(inputs.is_missing(self.expression), float(by_bin[-1]))], known)

    def is_sound(self) -> bool:
        """Whether its bins suit it, too."""
        binning = self.binning
        return (
            binning.is_sound(self.size)
            and self.curve is None
            and self.column is not None
            and not binning.groups
            and bool(binning.edges or not binning.given)
            and not (self.is_time and np.abs(binning.edges).max(initial=0) > _MOST_DAYS)
            and super().is_sound()
        )


class BinnedFactor(Factor, frozen=True, tag="binned factor", omit_defaults=True):
    """A factor whose levels are pooled into bins. One that training lacked scores as the average.

    If the bins are `given` they are a plain factor's levels on a card, and no other level is scored.
    """

    binning: Binning = Binning()

    @classmethod
    def of(cls, factor: Factor, binning: Binning) -> Self:
        """The factor with these bins."""
        return cls(**structs.asdict(factor), binning=binning)

    @property
    def size(self) -> int:
        """The number of bins, with those for any other level and for missing."""
        return max(self.binning.groups, default=NO_BIN) + 3

    @property
    def can_interact(self) -> bool:
        """Bins can only be added."""
        return False

    @property
    def formula_text(self) -> str:
        """The call."""
        return f"bins({super().formula_text})"

    def bin_labels(self) -> list[str | None]:
        """Each bin in words, such as `owner, parents`. None for one in which no row can be scored."""
        members: list[list[str]] = [[] for _ in range(self.size - 2)]
        for level, group in zip(self.known, self.binning.groups, strict=True):
            if group != NO_BIN:
                members[group].append(level)
        has_level_so_named = "missing" in map(str.lower, self.known)
        missing = "(missing)" if has_level_so_named else "missing"
        return [
            *map(", ".join, members),
            None if self.binning.given else "(any other)",
            missing if self.flagged or self.filled else None,
        ]

    def bin_columns(self) -> Floats:
        """(bins, 1): what a row in each bin has in the design matrix."""
        return np.array(self.binning.scores or [0.0] * self.size)[:, None]

    def _bins_by_code(self) -> Integers:
        """For each level, and then for the two negative codes."""
        other = self.size - 2
        missing = self.size - 1
        bins = np.full(len(self.levels) + 2, other)
        bins[: len(self.binning.groups)] = self.binning.groups
        bins[bins == NO_BIN] = other
        bins[len(self.known) : len(self.levels)] = missing
        bins[[UNSEEN, MISSING]] = other, missing
        return bins

    def columns(self, values: Integers) -> list[Floats]:
        """Its one column at these codes."""
        return [self.bin_columns()[self._bins_by_code(), 0].take(values)]

    def column_names(self, every_level: bool = False) -> list[str]:
        """Such as `bins(home)`."""
        return [f"bins({self.name})"]

    def column_count(self, every_level: bool = False) -> int:
        """One."""
        return 1

    def column_ranges(self, every_level: bool = False) -> Floats:
        """Over its bins."""
        scores = self.bin_columns()
        return np.array([[scores.min(), scores.max()]])

    def column_spans(self, every_level: bool = False) -> Floats:
        """The width of that range."""
        return Variable.column_spans(self, every_level)

    def read_new(self, columns: NewColumns) -> Integers:
        """A level that training lacked is scored with a remark."""
        column = columns.find(self.name)
        return self.matcher.read(columns.table, column, columns.problems, not self.binning.given, self.filled)

    def unscored(self, codes: Integers) -> Flags:
        """The rows that have no bin."""
        return np.asarray(codes < 0 if self.binning.given else (codes == MISSING) & (not self.filled))

    def lookup_node(self, inputs: GraphInputs, by_bin: Floats, name: str) -> Node:
        """For an export: the one of these numbers that belongs to the row's bin."""
        by_code = by_bin[self._bins_by_code()]
        count = len(self.levels)
        if self.binning.given:
            return pick(name, by_code[:count], inputs.level(self.matcher), self.levels)
        # Without training rows, missing has the same score as any other level.
        level = inputs.level(self.matcher, may_be_new=True, blank_is_new=self.filled and not self.flagged)
        return pick(name, [*by_code[:count], by_code[UNSEEN]], level, (*self.levels, "(any other)"))

    def is_sound(self) -> bool:
        """Whether its bins suit it, too."""
        binning = self.binning
        return (
            len(set(self.levels)) == len(self.levels)
            and len(binning.groups) == len(self.known)
            and self.size <= len(self.known) + 2
            and set(binning.groups) - {NO_BIN} == set(range(self.size - 2))
            and binning.is_sound(self.size)
            and bool(binning.scores)
            and not (self.shrunk or self.left_out or binning.edges or (binning.given and self.filled))
            and (self.flagged or binning.given or binning.scores[-1] == binning.scores[-2])
        )


BinnedVariable = BinnedNumber | BinnedFactor


def with_bins(learned: LearnedVariable, binning: Binning | None, keep_missing: bool) -> LearnedVariable:
    """A learned number or factor, ready for its bins to be found, if the formula has any for it."""
    variable: Any = learned.variable
    if binning is None:
        return learned
    if isinstance(learned, LearnedFactor):
        return replace(learned, variable=BinnedFactor.of(replace(variable, filled=keep_missing), binning))
    return replace(learned, variable=BinnedNumber.of(variable, binning))
