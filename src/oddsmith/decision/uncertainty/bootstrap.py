"""Bootstrap intervals for any measure, and for the chosen threshold itself.

The scores are sorted once. A resample only draws new counts for the cells between some stops of the sweep,
and every figure follows from those counts.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Floats, Integers, Numbers, running
from oddsmith.base.errors import DataError
from oddsmith.base.records import cached_property
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.base.words import listed
from oddsmith.decision.measures import LOSS_MEASURES, MEASURES, RANK_MEASURES, Counts, divide, entropy, inner
from oddsmith.decision.overall import LOSSES, loss_measures, row_losses
from oddsmith.decision.rules.candidates import Candidates, Goal, best_candidate
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.costs import accumulate, cell_costs, priced
from oddsmith.decision.rules.guarantees import risk_of_each, working_limit
from oddsmith.decision.rules.parse import Band, Costs, Fixed, Limit, read_rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.survey.rows import ReplicatedUnits
from oddsmith.decision.sweep import blocks
from oddsmith.decision.thresholds import Threshold, cuts_of
from oddsmith.decision.uncertainty.ranking import ks_interval, resampled_interval
from oddsmith.decision.uncertainty.resampling import needs_groups, replicate_tallies, resampler_for
from oddsmith.decision.uncertainty.spread import Spread, spread_of

# Scores are pooled into so many cells for a threshold's interval, and into fewer for a figure's.
POOLED_CELLS = 2_000
FIGURE_CELLS = 500


class BootstrapTarget(Struct, frozen=True, eq=False, dict=True):
    """What to resample. `threshold` is where the counts are taken, and `choice` is how it was found."""

    sample: Sample
    threshold: Threshold | None
    choice: Choice | None
    prevalence: float | None

    def names(self) -> list[str]:
        """Every figure that can be asked for."""
        names = list(RANK_MEASURES)
        if self.sample.has_probabilities:
            names += LOSS_MEASURES
        if self.threshold is not None:
            names += MEASURES
        if self.costs is not None:
            names.append("cost")
        return [*names, *self.goals]

    def estimate(self, name: str) -> float:
        """A figure of the sample itself."""
        sweep = self.sample.swept
        if name in RANK_MEASURES:
            return sweep.measure(name)
        if name in LOSS_MEASURES:
            return self._losses[name]
        counts = sweep.counts(self.stop).real()
        if name in MEASURES:
            return float(MEASURES[name](counts.restated(self.prevalence)))
        if self.costs is not None and name == "cost":
            costs = cell_costs(self.sample, self.costs, self.stop)
            return float(costs.restated(self.prevalence, counts).total)
        assert self.choice is not None
        if name == "review_threshold" and self.choice.review_threshold is not None:
            return self.choice.review_threshold
        return self.choice.threshold

    @cached_property
    def _losses(self) -> dict[str, float]:
        return loss_measures(self.sample)

    @cached_property
    def stop(self) -> int | None:
        """The threshold's stop."""
        if self.threshold is None:
            return None
        return self.sample.swept.stop(self.threshold.cut)

    @cached_property
    def own_choice(self) -> Choice | None:
        """The choice, if these rows made it. Only then can its rule run again: elsewhere it is a number."""
        choice = self.choice
        if choice is None or choice.scale != self.sample.scale:
            return None
        if choice.counts == self.sample.swept.counts(self.stop):
            return choice
        return None

    @cached_property
    def costs(self) -> Costs | None:
        """The costs of a cost rule. Amounts that differ by row belong only to the rows that chose."""
        if self.choice is None:
            return None
        rule = read_rule(self.choice.rule)
        if not isinstance(rule, Costs) or (rule.per_row and self.own_choice is None):
            return None
        return rule

    @cached_property
    def goals(self) -> dict[str, Goal]:
        """The rule behind each threshold that was chosen, in the form that a resample applies."""
        choice = self.own_choice
        if choice is None or choice.budget_rows is not None:  # A budget is about other rows than these.
            return {}
        rule = read_rule(choice.rule)
        if isinstance(rule, Fixed):
            return {}
        if not isinstance(rule, Band | Limit):
            return {"threshold": rule}

        limits = {"threshold": rule.fpr if isinstance(rule, Band) else rule}
        if isinstance(rule, Band) and choice.review_cut is not None:
            limits["review_threshold"] = rule.recall
        if choice.confidence is None:
            return dict(limits)
        assert self.threshold is not None
        risk = risk_of_each(rule, choice.confidence)
        return {name: working_limit(self.sample, each, risk, self.threshold) for name, each in limits.items()}

    @cached_property
    def offered(self) -> Integers | None:
        """The stops of the thresholds that the rule chose among, if it was given some."""
        if self.own_choice is None or self.own_choice.among is None:
            return None
        thresholds = [self.sample.axis.typed(each) for each in self.own_choice.among]
        return self.sample.swept.stops(cuts_of(thresholds))


def bootstrap_table(
    target: BootstrapTarget,
    names: Sequence[str],
    *,
    resamples: int,
    level: float,
    most: int | None,
    seed: int,
    plain: bool,
) -> pl.DataFrame:
    """Percentile intervals. Unless they must be `plain`, the figures of the ranking get better ones.

    With more than `most` distinct scores, neighbours are pooled, which leaves the spread as it is.
    """
    known = target.names()
    for name in names:
        if name not in known:
            raise DataError(
                f"There is no measure {name!r:.60} to resample here. "
                f"Use {listed(known, 30, 'or')}; counts need a threshold, and losses probabilities."
            )
    estimates = np.array([target.estimate(name) for name in names])
    defined = [name for name, estimate in zip(names, estimates, strict=True) if math.isfinite(estimate)]
    resampled = {}
    units = target.sample.units
    if defined and target.sample.n and not (units is not None and math.isnan(units.df)):
        resampled = _resample(target, defined, resamples, most, seed)

    methods = []
    limits = np.full((len(names), 2), np.nan)
    counts = np.zeros(len(names), dtype=np.int64)  # Of the resamples in which each figure is defined.
    for row, name in enumerate(names):
        spread = Spread(np.empty(0))
        if name in resampled:
            spread = spread_of(target.sample, name, estimates[row], resampled[name], name in target.goals)
        counts[row] = len(spread.values)
        if plain or name not in RANK_MEASURES or name not in resampled:
            methods.append(spread.method)
            limits[row] = spread.interval(level)
        elif name == "ks":
            methods.append("newcombe")
            limits[row] = ks_interval(target.sample, level)
        else:
            methods.append(f"{spread.method}-wilson")
            stops = target.sample.swept.spread(POOLED_CELLS)
            limits[row] = resampled_interval(target.sample, name, spread.variance, stops, level)
    return frame(
        {
            "measure": pl.Series(names, dtype=pl.String),
            "estimate": estimates,
            "lower": limits[:, 0],
            "upper": limits[:, 1],
            "method": pl.Series(methods, dtype=pl.String),
            "resamples": counts,
        }
    )


def _resample(
    target: BootstrapTarget, names: list[str], resamples: int, most: int | None, seed: int
) -> dict[str, Floats]:
    """Each figure in every resample. A batch has a seed of its own, so threads don't change the result.

    Replicate weights take the place of resamples, after the figure under the sample's own weights.
    """
    sweep = target.sample.swept
    stops = _cell_stops(target, names, most)
    mean_losses = None
    if any(name in LOSS_MEASURES for name in names):
        mean_losses = _mean_losses(target.sample, stops)
    thresholds = None
    if target.goals:
        thresholds = _candidate_thresholds(target, stops)

    def figures(drawn: Numbers, generator: np.random.Generator) -> list[Floats]:
        batch = _ResampleBatch(target, stops, drawn, generator, mean_losses, thresholds)
        return [batch.figure(name) for name in names]

    units = target.sample.units
    if isinstance(units, ReplicatedUnits):
        tallies = replicate_tallies(target.sample, units, stops, target.costs)
        return dict(zip(names, figures(tallies, np.random.default_rng([seed, 3])), strict=True))
    resampler = resampler_for(target.sample, stops, target.costs)

    def run_batch(start: int) -> list[Floats]:
        generator = np.random.default_rng([seed, 3, start])
        return figures(resampler.draw(generator, min(resampler.batch_size, resamples - start)), generator)

    with own_threads():
        batches = list(in_threads(run_batch, range(0, resamples, resampler.batch_size)))
    values = dict(zip(names, np.hstack(batches), strict=True))
    for name in RANK_MEASURES.keys() & values.keys():
        # Pooling shifts the centre a little, so only the moves from the pooled figure are kept.
        moves = values[name] - RANK_MEASURES[name](sweep.tp[stops], sweep.fp[stops])
        values[name] = (sweep.measure(name) + moves).clip(0, 1)
    return values


def _cell_stops(target: BootstrapTarget, names: Sequence[str], most: int | None) -> Integers:
    """The stops that resamples keep apart."""
    sweep = target.sample.swept
    if most is None and needs_groups(target.sample, target.costs):
        most = POOLED_CELLS  # Groups times cells must fit in memory.
    if most is not None and sweep.last >= most and _is_settled_nearby(target, names):
        assert target.stop is not None
        stops = sweep.around(target.stop, most // 4)
    elif most is not None:
        stops = sweep.spread(most, target.stop)
    elif any(name in LOSS_MEASURES or name in target.goals for name in names):
        stops = np.arange(sweep.last + 1)
    else:  # Nothing that is left depends on the order within a run of non-events.
        has_events = np.concatenate([[True], np.diff(sweep.tp) > 0, [True]])
        stops = np.flatnonzero(has_events[:-1] | has_events[1:])
    needed = [] if target.stop is None else [target.stop]
    if target.offered is not None:
        needed += target.offered.tolist()
    return np.union1d(stops, needed).astype(np.intp)


def _is_settled_nearby(target: BootstrapTarget, names: Sequence[str]) -> bool:
    """Whether all that is asked for is where a rate crosses its limit, which it does only once."""
    goal = target.goals.get("threshold")
    return list(names) == ["threshold"] and isinstance(goal, Limit) and goal.measure in ("recall", "fpr")


def _mean_losses(sample: Sample, stops: Integers) -> Floats:
    """(losses, labels, cells): the mean of each of LOSSES among the events, and the others, of each cell."""
    sweep = sample.swept

    def means(edges: Integers) -> Floats:
        block = slice(edges[0], edges[-1])
        starts = edges[:-1] - edges[0]
        log_odds = sample.log_odds(0.0 - sweep.keys[block])
        by_label = []
        for sign, counts in zip((1, -1), sweep.steps(block), strict=True):
            # A loss may be infinite where no row bears it.
            losses = row_losses(np.where(counts > 0, sign * log_odds, 0.0))
            totals = np.add.reduceat(losses * counts, starts, axis=-1)
            sizes = np.add.reduceat(counts, starts)
            by_label.append(totals / np.where(sizes > 0, sizes, 1))
        return np.stack(by_label, axis=1)

    # Whole cells, about a block of scores at a time.
    firsts = stops.searchsorted([block.start for block in blocks(sweep.last)])
    bounds = np.union1d(firsts, [len(stops) - 1])
    edges_by_block = [stops[first : last + 1] for first, last in pairwise(bounds)]
    return np.concatenate(list(in_threads(means, edges_by_block)), axis=-1)


def _candidate_thresholds(target: BootstrapTarget, stops: Integers) -> Floats:
    """The thresholds, as they are shown, that a resample's rule chooses among."""
    assert target.own_choice is not None
    if target.own_choice.among is not None:
        return np.array(target.own_choice.among)
    axis = target.sample.axis
    at_scores = axis.shown(0.0 - target.sample.swept.keys[stops[1:] - 1])
    return np.concatenate([[axis.at_stop(0).shown], at_scores])


class _ResampleBatch(Struct, frozen=True, eq=False, dict=True):
    """The figures of some resamples. `drawn` is as a resampler gives it. Counts are (resamples, stops)."""

    target: BootstrapTarget
    stops: Integers
    drawn: Numbers
    generator: np.random.Generator
    mean_losses: Floats | None
    thresholds: Floats | None

    def figure(self, name: str) -> Floats:
        """One value for each resample."""
        values: Floats
        if name in RANK_MEASURES:
            values = RANK_MEASURES[name](self._totals[:, 0], self._totals[:, 1])
        elif name in LOSS_MEASURES:
            values = self._loss(name)
        elif name in MEASURES:
            values = MEASURES[name](self._at_threshold.restated(self.target.prevalence))
        elif name == "cost":
            values = self._cost()
        else:
            values = self._chosen_thresholds(self.target.goals[name])
        return values

    @cached_property
    def _totals(self) -> Floats:
        """(resamples, 2, stops): tp and fp."""
        return running(self.drawn[:, :2]).astype(np.float64, copy=False)

    @cached_property
    def _events(self) -> Floats:
        return self._totals[:, 0, -1]

    @cached_property
    def _others(self) -> Floats:
        return self._totals[:, 1, -1]

    @cached_property
    def _threshold_place(self) -> int:
        return int(self.stops.searchsorted(self.target.stop or 0))

    @cached_property
    def _at_threshold(self) -> Counts:
        tp, fp = self._totals[:, :, self._threshold_place].T
        return Counts(tp, fp, self._events - tp, self._others - fp)

    @cached_property
    def _counts(self) -> Counts:
        tp = self._totals[:, 0]
        fp = self._totals[:, 1]
        return Counts(tp, fp, self._events[:, None] - tp, self._others[:, None] - fp)

    @cached_property
    def _costs(self) -> Counts | None:
        costs = self.target.costs
        if costs is None:
            return None
        if costs.per_row:
            return accumulate(Counts(*self.drawn[:, 2:].swapaxes(0, 1)))
        return priced(costs, self._counts)

    def _loss(self, name: str) -> Floats:
        assert self.mean_losses is not None
        measure = LOSS_MEASURES[name]
        losses = self.mean_losses[LOSSES.index(measure.loss)].ravel()
        totals = inner(self.drawn[:, :2].reshape(len(self.drawn), -1), losses)
        means = divide(totals, self._events + self._others)
        return np.asarray(measure.finish(means, entropy(self._events, self._others)))

    def _cost(self) -> Floats:
        """Scaled to the sample's own size, since whole groups make resamples of other sizes."""
        assert self._costs is not None
        totals = self._costs.restated(self.target.prevalence, self._counts).total[:, self._threshold_place]
        return np.asarray(divide(totals, self._events + self._others) * self.target.sample.n)

    def _chosen_thresholds(self, goal: Goal) -> Floats:
        unscored_events = self.generator.poisson(self.target.sample.unscored_events, len(self.drawn))
        return np.array([self._chosen(goal, row, each) for row, each in enumerate(unscored_events)])

    def _chosen(self, goal: Goal, row: int, unscored_events: int) -> float:
        """The threshold that the rule takes in one resample, or NaN if it takes none."""
        choice = self.target.own_choice
        assert choice is not None
        assert self.thresholds is not None
        if not (self._events[row] > 0 and self._others[row] > 0):
            return math.nan
        offered = self.target.offered
        places = slice(None) if offered is None else self.stops.searchsorted(offered)
        counts = self._counts.each(lambda cell: cell[row, places])
        costs = None
        if self._costs is not None:
            costs = self._costs.each(lambda cell: cell[row, places])
        winner = best_candidate(goal, Candidates(counts, costs, choice.prevalence, unscored_events))
        if winner is None:
            return math.nan
        index = winner.index
        if offered is None:
            # Scores that this resample left out repeat the counts of the one above, the real candidate.
            index = max(counts.tp.searchsorted(counts.tp[index]), counts.fp.searchsorted(counts.fp[index]))
        return float(self.thresholds[index])
