"""A mixed model's random effects, apart from the rows that gave them, and how they enter a row's score.

A row of a known group gets that group's effects, z'u. Those of a new or missing group are unknown, and normal
with variance z'Sz, so the row's probability is averaged over them. Terms are added in the formula's order,
and columns in their own, so that a row gets the same bits alone as in any batch.
"""

from collections import Counter
from collections.abc import Sequence
from itertools import compress, product
from typing import Self

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers
from oddsmith.base.records import cached_property, replace
from oddsmith.base.tables import frame
from oddsmith.estimators.fit import Fit
from oddsmith.estimators.mixed.record import VarianceEstimate
from oddsmith.family.link import Link
from oddsmith.formula.encoding import RandomTerm
from oddsmith.formula.values import Values


class TermEffects(Struct, frozen=True, dict=True):
    """The estimates for one random term, such as `(1 + week | patient)`, for its columns as they are.

    Attributes:
        covariance: (columns, columns), of a group's effects in the population.
        effects: (levels, columns): each group's likeliest effects, given its rows.
        std_errors: (levels, columns): their conditional standard deviations.
        weights: each group's rows in the fit, or their total frequency.
    """

    term: RandomTerm
    covariance: Floats
    effects: Floats
    std_errors: Floats
    weights: Floats

    @cached_property
    def is_fitted(self) -> Flags:
        """Whether each group had rows in the fit. One that a fold held out counts as new."""
        return self.weights > 0

    def is_new(self, values: Values) -> Flags:
        """Whether each row's group is missing, or had no rows in the fit."""
        codes = self.term.codes(values)
        flags: Flags = (codes < 0) | ~self.is_fitted[codes.clip(min=0)]
        return flags

    def shifts(self, values: Values) -> Floats:
        """What each row's group adds to its linear predictors, z'u. Zero for a new group."""
        codes = self.term.codes(values).clip(min=0)
        is_new = self.is_new(values)
        total = np.zeros(values.count)
        for effects, column in zip(self.effects.T, self.term.columns(values), strict=True):
            total += np.where(is_new, 0.0, effects[codes]) * column
        for factor in self.term.encoding.factors:
            total[values.columns[factor.name] < 0] = np.nan
        return total

    def variances(self, values: Values) -> Floats:
        """The variance of the same over the population, z'Sz, for a new group. Zero for a known one."""
        columns = self.term.columns(values)
        total = np.zeros(values.count)
        for first, second in product(range(len(columns)), repeat=2):
            total += self.covariance[first, second] * columns[first] * columns[second]
        # Where effects are perfectly correlated, rounding may take the sum below zero.
        return np.where(self.is_new(values), total.clip(min=0), 0.0)


class RandomEffects(Struct, frozen=True):
    """The estimates for each of a mixed model's random `terms`, in the formula's order."""

    terms: tuple[TermEffects, ...]

    @classmethod
    def of(cls, fit: Fit) -> Self | None:
        """Those of a fit, or None if it isn't of a mixed model."""
        if fit.mixed is None:
            return None
        random_terms = fit.problem.engine.design.encoding.random_terms
        terms = []
        for term, fitted in zip(random_terms, fit.mixed.groupings, strict=True):
            # A model file keeps one triangle.
            covariance = np.tril(fitted.covariance) + np.tril(fitted.covariance, -1).T
            terms.append(TermEffects(term, covariance, fitted.modes, fitted.standard_errors, fitted.weights))
        return cls(tuple(terms))

    def without_groups(self) -> Self:
        """The same population, in which every group counts as new."""
        terms = (replace(each, weights=np.zeros_like(each.weights)) for each in self.terms)
        return replace(self, terms=tuple(terms))

    def has_new_group(self, values: Values) -> Flags:
        """Whether each row's group is new or missing in any of the groupings."""
        return np.asarray(np.any([term.is_new(values) for term in self.terms], axis=0))

    def with_known_groups(self, fixed: Floats, values: Values) -> Floats:
        """The `fixed` part of the linear predictors, (equations, rows), plus the known groups' effects."""
        total = fixed.copy()
        for term in self.terms:
            total += term.shifts(values)
        return total

    def added_to(self, fixed: Floats, values: Values, curve: Link) -> Floats:
        """The linear predictors with the known groups' effects, averaged over those of the new groups."""
        total = self.with_known_groups(fixed, values)
        variances = np.zeros(values.count)
        for term in self.terms:
            variances += term.variances(values)
        # A linear predictor that has overflowed must stay as it is, so that its row isn't scored.
        rows = np.flatnonzero((variances > 0) & np.isfinite(total[0]))
        if len(rows):
            total[:, rows] = curve.averaged(total[:, rows], np.sqrt(variances[rows]))
        total[:, ~np.isfinite(variances)] = np.nan
        return total

    def new_group_counts(self, values: Values, rows: Integers | None = None) -> Counter[str]:
        """For each grouping, by name, how many of the rows are of a new or missing group."""
        chosen = slice(None) if rows is None else rows
        counts = {
            each.term.grouping.name: int(np.count_nonzero(each.is_new(values)[chosen])) for each in self.terms
        }
        return Counter(counts)


def group_effect_table(random: RandomEffects) -> pl.DataFrame:
    """Each fitted group's effects with their conditional standard deviations, term by term."""
    groups: list[str] = []
    levels: list[str] = []
    names: list[str] = []
    estimates = []
    errors = []
    for each in random.terms:
        fitted = list(compress(each.term.grouping.level_names, each.is_fitted))
        for column, name in enumerate(each.term.column_names):
            groups += [each.term.grouping.name] * len(fitted)
            levels += fitted
            names += [name] * len(fitted)
            estimates.append(each.effects[each.is_fitted, column])
            errors.append(each.std_errors[each.is_fitted, column])
    return frame(
        {
            "group": pl.Series(groups, dtype=pl.String),
            "level": pl.Series(levels, dtype=pl.String),
            "term": pl.Series(names, dtype=pl.String),
            "estimate": np.concatenate(estimates),
            "std_error": np.concatenate(errors),
        }
    )


class _VarianceRow(Struct):
    """One row of `variance_table`."""

    group: str
    term: str
    std_dev: VarianceEstimate | None = None
    correlation: VarianceEstimate | None = None
    intraclass: VarianceEstimate | None = None


def variance_table(estimates: Sequence[VarianceEstimate]) -> pl.DataFrame:
    """A row for each effect's standard deviation, with its correlation and intraclass correlation beside it.

    An effect that is correlated with several earlier ones has a further row for each after the first.
    """
    rows = _variance_rows(estimates)
    partners = [row.correlation and row.correlation.term for row in rows]
    return frame(
        {
            "group": pl.Series([row.group for row in rows], dtype=pl.String),
            "term": pl.Series([row.term for row in rows], dtype=pl.String),
            **_with_limits([row.std_dev for row in rows], "std_dev", ""),
            "correlated_with": pl.Series(partners, dtype=pl.String),
            **_with_limits([row.correlation for row in rows], "correlation", "correlation_"),
            **_with_limits([row.intraclass for row in rows], "icc", "icc_"),
        }
    )


def _variance_rows(estimates: Sequence[VarianceEstimate]) -> list[_VarianceRow]:
    rows = [_VarianceRow(each.group, each.term, each) for each in estimates if each.kind == "std_dev"]
    for estimate in estimates:
        if estimate.kind == "std_dev":
            continue
        # A correlation goes beside the later of its two effects.
        term = estimate.other or estimate.term
        own = [row for row in rows if (row.group, row.term) == (estimate.group, term)]
        row = next((row for row in own if getattr(row, estimate.kind) is None), None)
        if row is None:
            row = _VarianceRow(estimate.group, term)
            rows.append(row)
        setattr(row, estimate.kind, estimate)
    return rows


def _with_limits(estimates: list[VarianceEstimate | None], name: str, prefix: str) -> dict[str, Floats]:
    figures = np.full((3, len(estimates)), np.nan)
    for place, each in enumerate(estimates):
        if each is not None:
            figures[:, place] = (each.estimate, each.lower, each.upper)
    return dict(zip((name, f"{prefix}lower", f"{prefix}upper"), figures, strict=True))
