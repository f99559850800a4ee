"""Finds columns that all but give the label away, as those recorded after the outcome do.

Each is judged from a table of its values, or ranges of them, against the labels.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.estimators.estimate import Fit
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.group import Group
from oddsmith.formula.terms.number import Number
from oddsmith.inference.screening.univariate import entropies
from oddsmith.matrix.block import Block
from oddsmith.solve.separation.detect import level_tables

# The share of the labels' entropy that a leak explains. Honest measurements reach more than categories do.
_CATEGORIES = 0.75
_MEASUREMENTS = 0.85
# Fewer rows than this, outside the commonest label, can agree with a column by chance.
_FEWEST_ROWS = 20
# A model that holds a leak explains at least this share, so a worse one isn't searched.
LEAST_FIT = 0.3
_SAMPLE_ROWS = 2000
MOST_SUSPECTS = 200
_EDGES = np.array([0, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 1])


class Leak(NamedTuple):
    """A column, whether it is its being missing that tells, and the share of labels that it gets right."""

    name: str
    by_gaps: bool
    accuracy: float


def _leak_in_values(name: str, table: Floats, measured: bool = False) -> Leak | None:
    """`table` is the weight of each label, in a row for each level or range."""
    table = table[table.any(axis=1)]
    totals = table.sum(axis=0)
    if totals.sum() - totals.max() < _FEWEST_ROWS:
        return None
    least = _MEASUREMENTS if measured and len(table) > 2 else _CATEGORIES
    return Leak(name, False, _accuracy(table)) if _explained(table) >= least else None


def leak_in_gaps(name: str, missing: Floats, totals: Floats) -> Leak | None:
    """`missing` is the weight of each label among the rows that lack the column.

    A column that is known under one label only, or missing under one only, need only be so for half of it.
    """
    table = np.array([missing, (totals - missing) * ~np.isclose(missing, totals, 1e-12, 0)])
    if totals.sum() - totals.max() < _FEWEST_ROWS or not table.any(axis=1).all():
        return None
    for side in table:
        (seen,) = side.nonzero()
        if len(seen) == 1 and side[seen[0]] >= max(totals[seen[0]] / 2, _FEWEST_ROWS):
            return Leak(name, True, _accuracy(table))
    return Leak(name, True, _accuracy(table)) if _explained(table) >= _CATEGORIES else None


def _accuracy(table: Floats) -> float:
    return float(table.max(axis=1).sum() / table.sum())


def _explained(table: Floats) -> float:
    """McFadden's R², with each row predicted from the others, so that a level of one row explains nothing."""
    totals = table.sum(axis=0)
    others = (table - 1).clip(min=0) + totals / totals.sum()
    probabilities = others / np.maximum(table.sum(axis=1, keepdims=True), 1)
    loss = -(table * np.log(probabilities, where=table > 0, out=np.zeros_like(probabilities))).sum()
    return 1 - float(loss / entropies(totals[None])[0])


def _may_leak(values: Floats, labels: Integers, weights: Floats) -> Integers:
    """Of (columns, rows), those whose middle halves under two labels don't meet. That is quick to tell."""
    quartiles = np.array(
        [
            _quantiles(values[:, labels == label], weights[labels == label], np.array([0.25, 0.75]))
            for label in np.unique(labels)
        ]
    )
    return np.flatnonzero(quartiles[:, 1].min(axis=0) < quartiles[:, 0].max(axis=0))


def _range_edges(values: Floats, labels: Integers, weights: Floats) -> Floats:
    """Cuts for one column, at quantiles under each label."""
    own = (labels == label for label in np.unique(labels))
    return np.unique([_quantiles(values[None, rows], weights[rows], _EDGES) for rows in own])


def _range_table(
    values: Floats, edges: Floats, labels: Integers, weights: Floats, label_count: int
) -> Floats:
    """A value on an edge has a range to itself, since a leak is often zero under one label."""
    ranges = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    table = np.zeros((2 * len(edges) + 1, label_count))
    if len(ranges):
        found = cross_table(ranges, labels, weights, label_count)
        table[: len(found)] = found
    return table


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """(shares, columns), from (columns, rows)."""
    order = values.argsort(axis=1)
    ends = weights[order].cumsum(axis=1)
    places = (ends < shares[:, None, None] * ends[:, -1:]).sum(axis=2)
    columns = np.arange(len(values))
    result: Floats = values[columns, order[columns, places]]
    return result


def leak_in_column(name: str, values: Numbers, labels: Integers, weights: Floats, count: int) -> Leak | None:
    """For a column in memory, with `count` labels. Integers are a factor's codes, negative if missing."""
    is_factor = values.dtype.kind == "i"
    known = values >= 0 if is_factor else ~np.isnan(values)
    values, labels, weights = values[known], labels[known], weights[known]
    if is_factor:
        return _leak_in_values(name, cross_table(values.astype(np.intp), labels, weights, count))
    if not len(_may_leak(values[None], labels, weights)):
        return None
    table = _range_table(values, _range_edges(values, labels, weights), labels, weights, count)
    return _leak_in_values(name, table, measured=True)


def find_leaks(estimate: Fit) -> list[Leak]:
    """Among a model's factors, numbers and flags for missing values."""
    totals = estimate.problem.engine.totals
    if totals.sum() - totals.max() < _FEWEST_ROWS:
        return []
    if estimate.loss > (1 - LEAST_FIT) * entropies(totals[None])[0]:
        return []
    found: dict[str, Leak] = {}
    for leak in (*_in_categories(estimate), *_in_numbers(estimate)):
        if leak is not None:
            found.setdefault(leak.name, leak)
    return list(found.values())


def _in_categories(estimate: Fit) -> Iterator[Leak | None]:
    engine = estimate.problem.engine
    for factor, (_, weights) in level_tables(estimate.problem):
        if factor.flagged:
            yield leak_in_gaps(factor.name, weights[:, -1], engine.totals)
        yield _leak_in_values(factor.name, weights.T)
    terms = [term for term in engine.design.encoding.terms if len(term.variables) == 1]
    terms = [term for term in terms if isinstance(number := term.variables[0], Number) and number.flagged]
    if not terms:
        return
    flags = np.array([term.columns.stop - 1 for term in terms])
    centres, labels = engine.design.centres[flags, None], np.arange(len(engine.totals))

    def missing(batch: Block) -> Floats:
        by_label = (batch.labels[:, None] == labels) * batch.counts()[:, None]
        result: Floats = (batch.matrix.columns(flags) + centres) @ by_label
        return result

    for term, weights in zip(terms, engine.reduce(missing), strict=True):
        yield leak_in_gaps(term.name, weights, engine.totals)


def _in_numbers(estimate: Fit) -> Iterator[Leak | None]:
    """A sample names the suspects and their ranges, and all rows then judge them."""
    engine, columns = estimate.problem.engine, _plain_numbers(estimate)
    if not len(columns):
        return
    sample = engine if engine.rows <= 2 * _SAMPLE_ROWS else engine.sample(_SAMPLE_ROWS)
    blocks = sample.map(lambda batch: (batch.matrix.columns(columns), batch.labels, batch.counts()))
    values, labels, weights = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
    places = _may_leak(values, labels, weights)
    if not len(places):
        return
    suspects, label_count = columns[places], len(engine.totals)
    edges = [_range_edges(values[place], labels, weights) for place in places]

    def tables(batch: Block) -> tuple[Floats, ...]:
        pairs = zip(batch.matrix.columns(suspects), edges, strict=True)
        return tuple(
            _range_table(own, cuts, batch.labels, batch.counts(), label_count) for own, cuts in pairs
        )

    for column, table in zip(suspects, engine.reduce(tables), strict=True):
        yield _leak_in_values(engine.design.encoding.effects_of([column])[0], table, measured=True)


def _plain_numbers(estimate: Fit) -> Integers:
    """The first column of each number's own term, and those of a matrix. Of very many, the weightiest."""
    problem, encoding = estimate.problem, estimate.problem.engine.design.encoding
    wanted = np.zeros(encoding.width, dtype=bool)
    for term in encoding.terms:
        first = term.variables[0]
        if isinstance(first, Group):
            wanted[term.columns] = first.bare
        else:
            wanted[term.columns.start] = len(term.variables) == 1 and not isinstance(first, Factor)
    columns = np.flatnonzero(wanted)
    if len(columns) <= MOST_SUSPECTS:
        return columns
    sizes = np.abs(estimate.parameters[problem.family.layout]).max(axis=0) * encoding.spans
    return np.sort(columns[np.argsort(-sizes[columns])[:MOST_SUSPECTS]])
