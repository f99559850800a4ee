"""Counts a sample of the training rows, for later batches to be compared with."""

from functools import partial
from operator import add

import numpy as np
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers, joined_blocks
from oddsmith.base.records import replace
from oddsmith.decision.measures import divide
from oddsmith.decision.sample import Sample
from oddsmith.decision.uncertainty.groups import cross_table
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.values import Values
from oddsmith.inference.equations import Equations
from oddsmith.model.monitoring.histograms import FEWEST_ROWS, Baseline, Histogram
from oddsmith.model.monitoring.watched import Watched, watched_columns
from oddsmith.prepare.partitions import PartitionRows
from oddsmith.prepare.prepared import Prepared

# So many rows give a share to a fifth of a percent, which is far finer than any drift that matters.
MOST_SAMPLED = 50_000
# A column with more values than this isn't one that a table of counts was grouped by.
_MOST_GROUPED_VALUES = 100


class _Weighing(Struct, frozen=True):
    """Some rows' weights, the `rows` that each stands for, and their subjects' codes."""

    weights: Floats
    rows: Floats
    size: float
    subjects: Integers | None

    @classmethod
    def of(cls, weights: Numbers, are_counts: bool, subjects: Numbers | None) -> "_Weighing":
        """Weights that don't count rows are scaled to a mean of 1, and have Kish's effective size."""
        codes = None if subjects is None else np.unique(subjects, return_inverse=True)[1]
        if are_counts:
            return cls(1.0 * weights, 1.0 * weights, float(weights.sum()), codes)
        scaled = weights / weights.mean()
        return cls(scaled, np.minimum(scaled, 1), float(scaled.sum() ** 2 / (scaled @ scaled)), codes)

    def at_prevalence(self, prevalence: float | None, is_event: Flags) -> "_Weighing":
        """With that share of events, if one is given. Neither class gains weight."""
        if prevalence is None:
            return self
        classes = is_event.astype(np.intp)
        by_class = np.nan_to_num(
            divide(np.array([1 - prevalence, prevalence]), np.bincount(classes, self.weights, 2))
        )
        factors = (by_class / by_class.max())[classes]
        weights = self.weights * factors
        kept = weights.sum() ** 2 / (self.weights.sum() * (weights @ factors))
        return _Weighing(weights, self.rows * factors, float(self.size * kept), self.subjects)

    def halved(self) -> "_Weighing":
        """A random half of the rows, or of the subjects. The others are left with no weight."""
        generator = np.random.default_rng(0)
        if self.subjects is None:
            copies = np.maximum(self.rows.round(), 1).astype(np.int64)
            shares = generator.binomial(copies, 0.5) / copies
        else:
            shares = generator.random(len(self.subjects)).round()[self.subjects]
        weights = self.weights * shares
        return _Weighing(
            weights, self.rows * shares, self.size * weights.sum() / self.weights.sum(), self.subjects
        )

    @property
    def cluster_size(self) -> float:
        """That of the average row's cluster, in independent rows."""
        if self.subjects is None:
            return 1.0
        shares = np.bincount(self.subjects, self.weights) / self.weights.sum()
        return max(float(shares @ shares * self.size), 1.0)


def baseline_of(
    rows: Prepared, equations: Equations, scores: Sample | None, prevalence: float | None
) -> Baseline:
    """From one pass over the training rows, the incomplete ones too, and from any `scores` to go by."""
    watched = watched_columns(equations.encoding)
    share = min(MOST_SAMPLED / rows.part_sizes["train"], 1)
    partitions = rows.reduce(partial(_sample, equations, watched, share), add)
    weights, is_event, subjects, count_rows, *by_column = joined_blocks(partitions, axis=-1)
    rows_are_clusters = subjects is None and _are_draws(count_rows, by_column)
    if rows_are_clusters:
        subjects = count_rows
    weighing = _Weighing.of(weights, share == 1 and not rows.design.is_survey, subjects)
    weighing = weighing.at_prevalence(prevalence, is_event)
    if weighing.rows.sum() < 2 * FEWEST_ROWS:
        return Baseline(prevalence=prevalence)
    columns = []
    for each, found in zip(watched, by_column, strict=True):
        assert found is not None
        values: Numbers = found[0]
        if isinstance(each.variable, Factor):
            values = values.astype(np.intp)
            empty, counted = _cells_of_levels(each.name, values, weighing)
        else:
            empty = Histogram.of_numbers(each.name, values, weighing.rows)
            counted = weighing
        columns.append(_filled(empty, values, counted, found[1:]))
    score = None if scores is None else _score_histogram(scores, prevalence, rows_are_clusters)
    return Baseline(
        columns=tuple(columns),
        score=score,
        cluster_size=round(weighing.cluster_size, 2),
        prevalence=prevalence,
        rows_are_clusters=rows_are_clusters,
    )


def _are_draws(count_rows: Numbers | None, by_column: list[Numbers | None]) -> bool:
    """Whether rows of counts are things that were measured, such as shops, and not the cells of a table.

    Trials that were drawn one by one wouldn't share a value that most rows have to themselves.
    """
    if count_rows is None:
        return False
    most = max(len(np.unique(count_rows)) / 2, _MOST_GROUPED_VALUES)
    return any(len(np.unique(found[0])) > most for found in by_column if found is not None)


def _sample(
    equations: Equations, watched: list[Watched], share: float, rows: PartitionRows
) -> list[tuple[Numbers | None, ...]]:
    """The weights, events, subjects and rows of counts; then each column's values above its terms."""
    training = rows.selections["train"]
    cases = training.row_numbers(rows.values.count)
    places = np.flatnonzero(np.random.default_rng(rows.number).random(len(cases)) < share)
    values = rows.values.take(cases[places])
    weights = np.ones(len(places)) if training.weights is None else training.weights[places]
    keys = rows.units.subject_keys
    by_column = [np.vstack([each.read(values), _terms_of(each, equations, values)]) for each in watched]
    count_rows = cases[places] // 2 + (rows.number << 40) if rows.cases.grouped else None
    is_event = rows.codes[cases[places]] == equations.family.event
    return [(weights, is_event, None if keys is None else keys[cases[places]], count_rows, *by_column)]


def _terms_of(watched: Watched, equations: Equations, values: Values) -> Floats:
    """(equations, rows): the sum of the terms that read this column."""
    encoding = equations.encoding
    if watched.member is not None:
        columns = next(columns for group, columns in encoding.groups if group is watched.variable)
        return np.outer(equations.coefficients[:, columns.start + watched.member], watched.read(values))
    sources = set(watched.variable.source_columns)
    terms = [
        term for term in encoding.terms if any(sources & set(each.source_columns) for each in term.variables)
    ]
    with np.errstate(all="ignore"):
        sums = equations.term_sums(values, terms)
    for factor in encoding.factors:
        if any(factor in term.variables for term in terms):
            sums[:, factor.unscored(values.columns[factor.name])] = np.nan
    return sums


def _cells_of_levels(name: str, codes: Integers, weighing: _Weighing) -> tuple[Histogram, _Weighing]:
    """The empty cells, and the rows to count in them.

    Of many levels, the commonest are so partly by luck, and new rows would seem to have drifted from them.
    So half of the rows choose the levels, and the other half are counted.
    """
    empty = Histogram.of_levels(name, codes, weighing.rows)
    if len(np.unique(codes[codes >= 0])) <= len(empty.levels or ()) + 2:
        return empty, weighing
    counted = weighing.halved()
    if counted.rows.sum() < FEWEST_ROWS:
        return Histogram(name=name, levels=()), weighing
    chosen = Histogram.of_levels(name, codes, weighing.rows - counted.rows, 2 * FEWEST_ROWS)
    return Histogram.of_levels(name, codes, counted.rows * np.isin(codes, chosen.levels or ())), counted


def _filled(empty: Histogram, values: Numbers, weighing: _Weighing, terms: Floats | None = None) -> Histogram:
    cells = empty.cells(values)
    count = empty.cell_count
    # A cell of a few rows would single them out, so they are counted with the largest.
    rows = np.bincount(cells, weighing.rows, count)
    is_few = rows < FEWEST_ROWS
    totals = np.bincount(np.where(is_few[cells], rows.argmax(), cells), weighing.weights, count)
    correlation = _correlation(empty, cells, weighing)
    return replace(
        empty,
        counts=tuple(round(total) for total in totals),
        effects=() if terms is None else _effects(terms, cells, weighing.weights * ~is_few[cells], count),
        size=round(weighing.size / (1 + (weighing.cluster_size - 1) * correlation), 1),
        correlation=correlation,
    )


def _effects(terms: Floats, cells: Integers, weights: Floats, count: int) -> tuple[float, ...]:
    """Each cell's mean less the overall one, in the equation where those differ most. An empty cell has 0."""
    weights = weights * np.isfinite(terms).all(axis=0)
    sizes = np.bincount(cells, weights, count)
    if not sizes.any():
        return (0.0,) * count
    sums = np.array([np.bincount(cells, np.where(weights > 0, each, 0) * weights, count) for each in terms])
    overall = sums.sum(axis=1, keepdims=True) / sizes.sum()
    effects = np.where(sizes > 0, sums / np.where(sizes > 0, sizes, 1) - overall, 0)
    return tuple((effects[(effects**2 @ sizes).argmax()].round(3) + 0.0).tolist())


def _correlation(histogram: Histogram, cells: Integers, weighing: _Weighing) -> float:
    """The correlation within clusters that gives Rao and Scott's mean design effect."""
    if weighing.subjects is None or weighing.cluster_size <= 1:
        return 0.0
    by_cluster = cross_table(weighing.subjects, cells.astype(np.intp), weighing.weights, histogram.cell_count)
    by_cluster /= weighing.weights.sum()
    in_sets = histogram.in_sets(by_cluster)
    shares = in_sets.sum(axis=0)
    independent = shares @ (1 - shares) / weighing.size
    if independent <= 1e-12 / weighing.size or len(in_sets) < 2:
        return 0.0
    clustered = np.square(in_sets - np.outer(by_cluster.sum(axis=1), shares)).sum()
    effect = clustered * len(in_sets) / (len(in_sets) - 1) / independent
    return round(float(np.clip((effect - 1) / (weighing.cluster_size - 1), 0, 1)), 4)


def _score_histogram(scores: Sample, prevalence: float | None, rows_are_clusters: bool) -> Histogram | None:
    is_event = scores.is_event[scores.kept]
    values = scores.values[scores.kept]
    weights = scores.kept_weights
    subjects = None if scores.subjects is None or scores.pooled else scores.subjects[scores.kept]
    if rows_are_clusters and not scores.pooled:
        # A row's events and its others have one score.
        subjects = np.unique(values, return_inverse=True)[1]
    are_counts = scores.survey is None
    if len(values) > MOST_SAMPLED and not scores.pooled:
        places = np.random.default_rng(0).choice(len(values), MOST_SAMPLED, replace=False)
        values = values[places]
        is_event = is_event[places]
        weights = weights[places]
        subjects = None if subjects is None else subjects[places]
        are_counts = False
    if not len(values):
        return None
    weighing = _Weighing.of(weights, are_counts, subjects).at_prevalence(prevalence, is_event)
    empty = Histogram.of_numbers("score", values, weighing.rows)
    return _filled(empty, values, weighing) if empty.edges else None
