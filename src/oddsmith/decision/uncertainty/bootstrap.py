"""Bootstrap intervals for any measure, and for the chosen threshold itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers, Numbers, running
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.base.words import listed
from oddsmith.decision.measures import LOSS_MEASURES, MEASURES, RANK_MEASURES, Counts, divide, entropy, inner
from oddsmith.decision.overall import LOSSES, loss_measures, row_losses
from oddsmith.decision.rules.candidates import Candidates, Goal, best_candidate
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.costs import accumulate, cell_costs, priced
from oddsmith.decision.rules.guarantees import complement, working_limit
from oddsmith.decision.rules.parse import Band, Costs, Fixed, Limit, read_rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.sweep import blocks
from oddsmith.decision.thresholds import Threshold
from oddsmith.decision.uncertainty.ranking import ks_interval, resampled_interval
from oddsmith.decision.uncertainty.rates import Interval
from oddsmith.decision.uncertainty.resampling import resampler, rows_are_independent

POOLED_CELLS = 2_000


@dataclass(frozen=True, eq=False)
class Question:
    """What to resample. `threshold` is where the counts are taken, and `choice` is how it was found."""

    sample: Sample
    threshold: Threshold | None
    choice: Choice | None
    prevalence: float | None

    @cached_property
    def chose_here(self) -> bool:
        """A rule can run again only on the rows that it chose on. On others its threshold is a number."""
        if self.choice is None or self.choice.scale != self.sample.scale:
            return False
        return self.choice.counts == self.sample.swept.counts(self.stop)

    @cached_property
    def stop(self) -> int | None:
        return None if self.threshold is None else self.sample.swept.stop(self.threshold.cut)

    @cached_property
    def costs(self) -> Costs | None:
        rule = self.choice and read_rule(self.choice.rule)
        return rule if isinstance(rule, Costs) and (self.chose_here or not rule.per_row) else None

    @cached_property
    def goals(self) -> dict[str, Goal]:
        """The rule behind each threshold that was chosen, in the form that a resample applies."""
        choice = self.choice
        if choice is None or not self.chose_here or isinstance(rule := read_rule(choice.rule), Fixed):
            return {}
        if choice.budget_rows is not None:  # That count is about other rows than these.
            return {}
        goals: dict[str, Goal] = {"threshold": rule.fpr if isinstance(rule, Band) else rule}
        if isinstance(rule, Band) and choice.review_cut is not None:
            goals["review_threshold"] = rule.recall
        if choice.confidence is None:
            return goals
        risk = complement(choice.confidence) / (2 if isinstance(rule, Band) else 1)
        limits = {name: goal for name, goal in goals.items() if isinstance(goal, Limit)}
        assert self.threshold is not None
        return {
            name: working_limit(self.sample, limit, risk, self.threshold) for name, limit in limits.items()
        }

    @cached_property
    def offered(self) -> Integers | None:
        """The stops of the thresholds that the rule chose among, if it was given some."""
        if self.choice is None or self.choice.among is None or not self.chose_here:
            return None
        return self.sample.swept.stops(
            np.array([self.sample.axis.typed(each).cut for each in self.choice.among])
        )

    def names(self) -> list[str]:
        """Everything that can be asked for."""
        at_threshold = [*MEASURES, *(["cost"] if self.costs else []), *self.goals] if self.threshold else []
        return [*RANK_MEASURES, *(LOSS_MEASURES if self.sample.has_probabilities else ()), *at_threshold]

    def estimate(self, name: str) -> float:
        sweep = self.sample.swept
        if name in RANK_MEASURES:
            return sweep.measure(name)
        if name in LOSS_MEASURES:
            return self._losses[name]
        counts = sweep.counts(self.stop).real()
        if name in MEASURES:
            return float(MEASURES[name](counts.restated(self.prevalence)))
        if self.costs and name == "cost":
            return float(
                cell_costs(self.sample, self.costs, self.stop).restated(self.prevalence, counts).total
            )
        return float(getattr(self.choice, name))

    @cached_property
    def _losses(self) -> dict[str, float]:
        return loss_measures(self.sample)


def _cell_stops(question: Question, names: Sequence[str], most: int | None) -> Integers:
    """The stops that resamples keep apart."""
    sweep = question.sample.swept
    if most is None and not (
        rows_are_independent(question.sample) and not (question.costs and question.costs.per_row)
    ):
        most = POOLED_CELLS  # Groups times cells must fit in memory.
    if most is not None:
        stops = sweep.spread(most, question.stop)
    elif any(name in LOSS_MEASURES or name in question.goals for name in names):
        stops = np.arange(sweep.last + 1)
    else:  # Nothing that is left depends on the order within a run of non-events.
        has_events = np.concatenate([[True], np.diff(sweep.tp) > 0, [True]])
        stops = np.flatnonzero(has_events[:-1] | has_events[1:])
    needed = [] if question.stop is None else [question.stop]
    if question.offered is not None:
        needed += question.offered.tolist()
    return np.union1d(stops, needed).astype(np.intp)


@dataclass(frozen=True, eq=False)
class _Cells:
    """Computes the figures of a batch of resamples."""

    question: Question
    stops: Integers

    @cached_property
    def mean_losses(self) -> Floats:
        """By loss, label and cell."""
        sample, sweep = self.question.sample, self.question.sample.swept

        def means(ends: Integers) -> Floats:
            span, starts = slice(ends[0], ends[-1]), ends[:-1] - ends[0]
            logits, by_label = sample.log_odds(0.0 - sweep.keys[span]), []
            for sign, steps in zip((1, -1), sweep.steps(span), strict=True):
                counts = np.add.reduceat(steps, starts)
                sums = np.add.reduceat(
                    row_losses(np.where(steps > 0, sign * logits, 0.0)) * steps, starts, axis=-1
                )
                by_label.append(sums / np.where(counts > 0, counts, 1))
            return np.stack(by_label, axis=1)

        # Whole cells, about a block of scores at a time.
        firsts = self.stops.searchsorted([block.start for block in blocks(sweep.last)])
        edges = np.union1d(firsts, [len(self.stops) - 1])
        split_into_blocks = [self.stops[first : last + 1] for first, last in pairwise(edges)]
        return np.concatenate(list(in_threads(means, split_into_blocks)), axis=-1)

    def figures(self, drawn: Numbers, names: Sequence[str], generator: np.random.Generator) -> list[Floats]:
        totals = running(drawn[:, :2]).astype(np.float64, copy=False)
        tp, fp = totals[:, 0], totals[:, 1]
        return [self._figure(name, drawn, tp, fp, generator) for name in names]

    def _figure(
        self, name: str, drawn: Numbers, tp: Floats, fp: Floats, generator: np.random.Generator
    ) -> Any:
        question, events, others = self.question, tp[:, -1], fp[:, -1]
        if name in RANK_MEASURES:
            return RANK_MEASURES[name](tp, fp)
        if measure := LOSS_MEASURES.get(name):
            losses = self.mean_losses[LOSSES.index(measure.loss)].ravel()
            total = inner(drawn[:, :2].reshape(len(drawn), -1), losses)
            return measure.finish(divide(total, events + others), entropy(events, others))
        place = self.stops.searchsorted(question.stop or 0)
        if name in MEASURES:
            counts = Counts(tp[:, place], fp[:, place], events - tp[:, place], others - fp[:, place])
            return MEASURES[name](counts.restated(question.prevalence))
        counts, spent = Counts(tp, fp, events[:, None] - tp, others[:, None] - fp), None
        if costs := question.costs:
            spent = (
                accumulate(Counts(*drawn[:, 2:].swapaxes(0, 1))) if costs.per_row else priced(costs, counts)
            )
            if name == "cost":
                total = spent.restated(question.prevalence, counts).total[:, place]
                return divide(total, events + others) * question.sample.n
        unscored = generator.poisson(question.sample.unscored_events, len(drawn))
        return np.array([self._chosen(name, counts, spent, row, unscored[row]) for row in range(len(drawn))])

    @cached_property
    def _candidates(self) -> tuple[Any, Floats]:
        """Where the candidates are among the stops, and their thresholds."""
        sample, choice, offered = self.question.sample, self.question.choice, self.question.offered
        if choice and offered is not None:
            return self.stops.searchsorted(offered), np.array(choice.among)
        below = sample.axis.shown(0.0 - sample.swept.keys[self.stops[1:] - 1])
        return slice(None), np.concatenate([[sample.axis.at_stop(0).shown], below])

    def _chosen(self, name: str, counts: Counts, spent: Counts | None, row: int, unscored: int) -> float:
        places, thresholds = self._candidates
        counts, spent = (
            counts.each(lambda cell: cell[row, places]),
            spent and spent.each(lambda cell: cell[row, places]),
        )
        if not (counts.tp[0] + counts.fn[0] > 0 and counts.fp[0] + counts.tn[0] > 0):
            return math.nan
        prevalence = self.question.choice.prevalence if self.question.choice else None
        best = best_candidate(self.question.goals[name], Candidates(counts, spent, prevalence, unscored))
        if best is None:
            return math.nan
        # Scores that this resample left out repeat the counts of the one above, which is the real candidate.
        first = max(cell.searchsorted(cell[best.index]) for cell in (counts.tp, counts.fp))
        return float(thresholds[first if self.question.offered is None else best.index])


def _percentiles(values: Floats, level: float) -> tuple[float, float, int]:
    values = np.sort(values[~np.isnan(values)])
    if not len(values):
        return math.nan, math.nan, 0
    tail = max(int((len(values) + 1) * complement(level) / 2) - 1, 0)
    return values[tail], values[-1 - tail], len(values)


def bootstrap_table(
    question: Question,
    names: Sequence[str],
    resamples: int,
    level: float,
    most: int | None,
    seed: int,
    plain: bool,
) -> pl.DataFrame:
    """With more than `most` distinct scores, neighbours are pooled, which leaves the spread as it is.

    The intervals are percentile ones, except, unless `plain`, those of the figures of the ranking.
    """
    if unknown := [name for name in names if name not in question.names()]:
        raise DataError(
            f"There is no measure {unknown[0]!r:.60} to resample here. "
            f"Use {listed(question.names(), 30, 'or')}; counts need a threshold, and losses probabilities."
        )
    estimates = np.array([question.estimate(name) for name in names])
    finite = [name for name, estimate in zip(names, estimates, strict=True) if math.isfinite(estimate)]
    values = _resampled(question, finite, resamples, most, seed) if finite and question.sample.n else {}
    ends = np.array([_percentiles(values.get(name, np.empty(0)), level) for name in names]).reshape(-1, 3)
    # Resamples of rows without a mistake have none either, which says nothing of how precise a figure is.
    ends[(ends[:, 0] == ends[:, 1]) & np.array([name not in question.goals for name in names], bool), :2] = (
        np.nan
    )
    methods = ["bootstrap"] * len(names)
    for place, name in enumerate(names):
        if not plain and name in RANK_MEASURES and name in values:
            methods[place], ends[place, :2] = _rank_interval(question.sample, name, values[name], level)
    return frame(
        {
            "measure": pl.Series(names, dtype=pl.String),
            "estimate": estimates,
            "lower": ends[:, 0],
            "upper": ends[:, 1],
            "method": pl.Series(methods, dtype=pl.String),
            "resamples": ends[:, 2].astype(np.int64),  # Those in which the figure was defined.
        }
    )


def _rank_interval(sample: Sample, name: str, resampled: Floats, level: float) -> tuple[str, Interval]:
    if name == "ks":
        return "newcombe", ks_interval(sample, level)
    stops = sample.swept.spread(POOLED_CELLS)
    tp, fp = sample.swept.tp[stops], sample.swept.fp[stops]
    return "bootstrap-wilson", resampled_interval(sample, name, resampled, tp, fp, level)


def _resampled(
    question: Question, names: list[str], resamples: int, most: int | None, seed: int
) -> dict[str, Floats]:
    sweep, stops = question.sample.swept, _cell_stops(question, names, most)
    cells, source = _Cells(question, stops), resampler(question.sample, stops, question.costs)
    if any(name in LOSS_MEASURES for name in names):
        _ = cells.mean_losses  # Once, before the threads each ask for it.

    def run(start: int) -> list[Floats]:
        generator = np.random.default_rng([seed, 3, start])
        return cells.figures(source.draw(generator, min(source.batch, resamples - start)), names, generator)

    with own_threads():
        values = dict(
            zip(names, np.hstack(list(in_threads(run, range(0, resamples, source.batch)))), strict=True)
        )
    for name in RANK_MEASURES.keys() & values.keys():
        measure = RANK_MEASURES[name]
        moves = values[name] - measure(
            sweep.tp[stops], sweep.fp[stops]
        )  # Pooling shifts the centre a little.
        values[name] = (sweep.measure(name) + moves).clip(0, 1)
    return values
