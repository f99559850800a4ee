"""Finds columns that all but give the label away, as those recorded after the outcome do.

This makes a table of each column's values, or ranges of them, against the labels. `prepare.leaks` judges it.
"""

from collections.abc import Iterator

import numpy as np

from oddsmith.base.arrays import Floats, Integers, Numbers
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.estimators.fit import Fit
from oddsmith.formula.terms.number import Number
from oddsmith.inference.screening.points import entropies
from oddsmith.matrix.block import Block
from oddsmith.prepare.leaks import Leak, has_rows_to_judge, leak_in_gaps, leak_in_values
from oddsmith.solve.separation.detect import level_tables

# A model that holds a leak explains this share of the labels' entropy, so a worse one isn't searched.
LEAST_FIT = 0.3
_SAMPLE_ROWS = 2000
MOST_SUSPECTS = 200
# The quantiles, under each label, at which a number is cut into ranges.
_EDGES = np.array([0, 0.01, 0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97, 0.99, 1])


def find_leaks(fit: Fit) -> list[Leak]:
    """Among a model's factors, numbers and flags for missing values."""
    totals = fit.problem.engine.totals
    if not has_rows_to_judge(totals):
        return []
    if fit.loss > (1 - LEAST_FIT) * entropies(totals[None])[0]:
        return []
    found: dict[str, Leak] = {}
    for leak in (*_in_bins(fit), *_in_factors(fit), *_in_missing_flags(fit), *_in_numbers(fit)):
        if leak is not None:
            found.setdefault(leak.name, leak)
    return list(found.values())


def leak_in_column(
    name: str, values: Numbers, labels: Integers, weights: Floats, label_count: int
) -> Leak | None:
    """For a column in memory. Integers are a factor's codes, which are negative if missing."""
    if values.dtype.kind == "i":
        known = values >= 0
        table = cross_table(values[known].astype(np.intp), labels[known], weights[known], label_count)
        return leak_in_values(name, table)
    known = ~np.isnan(values)
    numbers = values[known].astype(float)
    labels = labels[known]
    weights = weights[known]
    if not len(_suspects(numbers[None], labels, weights)):
        return None
    table = _range_table(numbers, _range_edges(numbers, labels, weights), labels, weights, label_count)
    return leak_in_values(name, table, measured=True)


def _in_bins(fit: Fit) -> Iterator[Leak | None]:
    for variable in fit.problem.engine.design.encoding.binned:
        if variable.binning.events:
            table = variable.binning.label_counts
            yield leak_in_gaps(variable.name, table[:, -1], fit.problem.engine.totals)
            yield leak_in_values(variable.name, table.T, measured=isinstance(variable, Number))


def _in_factors(fit: Fit) -> Iterator[Leak | None]:
    for factor, (_, weights) in level_tables(fit.problem):
        if factor.flagged:
            yield leak_in_gaps(factor.name, weights[:, -1], fit.problem.engine.totals)
        yield leak_in_values(factor.name, weights.T)


def _in_missing_flags(fit: Fit) -> Iterator[Leak | None]:
    engine = fit.problem.engine
    terms = [term for term in engine.design.encoding.terms if term.missing_flag and not term.binned]
    if not terms:
        return
    flags = np.array([term.missing_flag for term in terms])

    def missing_by_label(block: Block) -> Floats:
        by_label = (block.labels[:, None] == np.arange(len(engine.totals))) * block.counts()[:, None]
        return np.asarray((block.matrix.columns(flags) + engine.design.centres[flags, None]) @ by_label)

    for term, missing in zip(terms, engine.reduce(missing_by_label), strict=True):
        yield leak_in_gaps(term.name, missing, engine.totals)


def _in_numbers(fit: Fit) -> Iterator[Leak | None]:
    """A sample names the suspects and their ranges, and all rows then judge them."""
    engine = fit.problem.engine
    columns = _number_columns(fit)
    if not len(columns):
        return
    sample = engine if engine.rows <= 2 * _SAMPLE_ROWS else engine.sample(_SAMPLE_ROWS)
    blocks = sample.map(lambda block: (block.matrix.columns(columns), block.labels, block.counts()))
    values, labels, weights = (np.concatenate(each, axis=-1) for each in zip(*blocks, strict=True))
    places = _suspects(values, labels, weights)
    if not len(places):
        return
    suspects = columns[places]
    edges = [_range_edges(values[place], labels, weights) for place in places]
    label_count = len(engine.totals)

    def tables(block: Block) -> tuple[Floats, ...]:
        pairs = zip(block.matrix.columns(suspects), edges, strict=True)
        return tuple(
            _range_table(own, cuts, block.labels, block.counts(), label_count) for own, cuts in pairs
        )

    for column, table in zip(suspects, engine.reduce(tables), strict=True):
        yield leak_in_values(engine.design.encoding.effects_of([column])[0], table, measured=True)


def _number_columns(fit: Fit) -> Integers:
    """The first column of each number's own term, and those of a matrix. Of very many, the weightiest."""
    encoding = fit.problem.engine.design.encoding
    wanted = np.zeros(encoding.width, dtype=bool)
    for term in encoding.terms:
        if term.group is not None:
            wanted[term.columns] = term.group.members_are_terms
        elif len(term.variables) == 1 and term.numbers and not term.binned:
            wanted[term.columns.start] = True
    columns = np.flatnonzero(wanted)
    if len(columns) <= MOST_SUSPECTS:
        return columns
    sizes = np.abs(fit.parameters[fit.problem.family.layout]).max(axis=0) * encoding.spans
    return np.sort(columns[np.argsort(-sizes[columns])[:MOST_SUSPECTS]])


# A number's table: its ranges against the labels.


def _suspects(values: Floats, labels: Integers, weights: Floats) -> Integers:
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
    """Each label's weight in each range.

    A value on an edge has a range to itself, since a leak is often zero under one label.
    """
    ranges = edges.searchsorted(values, "left") + edges.searchsorted(values, "right")
    table = np.zeros((2 * len(edges) + 1, label_count))
    if len(ranges):
        found = cross_table(ranges, labels, weights, label_count)
        table[: len(found)] = found
    return table


def _quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Weighted quantiles: (shares, columns), from (columns, rows)."""
    if (weights == weights[0]).all():  # A plain sort is many times as fast as one that keeps the order.
        ranks = np.arange(1, len(weights) + 1).searchsorted(shares * len(weights))
        return np.sort(values, axis=1)[:, ranks].T
    order = values.argsort(axis=1)
    ends = weights[order].cumsum(axis=1)
    places = (ends < shares[:, None, None] * ends[:, -1:]).sum(axis=2)
    columns = np.arange(len(values))
    result: Floats = values[columns, order[columns, places]]
    return result
