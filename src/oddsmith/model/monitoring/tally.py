"""One pass over new rows, which counts by period all that monitoring needs."""

from collections import Counter

import numpy as np
import polars as pl
from msgspec import Struct, field

from oddsmith.base.arrays import Flags, Floats, Integers, Numbers
from oddsmith.base.logistic import logit_of
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.levels import UNSEEN
from oddsmith.columns.table import Table
from oddsmith.dataset.dataset import Dataset, LoadedPartition
from oddsmith.decision.rules.parse import Limit
from oddsmith.formula.scoring_rows import NewRows
from oddsmith.formula.terms.factor import Factor
from oddsmith.model.deciding import DecisionPolicy
from oddsmith.model.monitoring.guarantee import trials_of
from oddsmith.model.monitoring.histograms import FEWEST_ROWS, Baseline
from oddsmith.model.monitoring.periods import MOST_PERIODS, Clock, start_of_step, steps_of
from oddsmith.model.monitoring.watched import watched_columns
from oddsmith.model.new_data import read_labelled_cases, read_new_rows, weight_column
from oddsmith.model.new_survey import survey_weights
from oddsmith.prepare.cases import read_weights, subjects_of
from oddsmith.prepare.plan import Setup
from oddsmith.sampling.sampling import subject_keys

# The columns are counted in a sample of each partition: so many rows, and at least so many of each period.
_SAMPLED = 20_000
_SAMPLED_OF_A_PERIOD = 2_000
_MOST_NEW_LEVELS = 100
# For calibration, probabilities are counted in bins of equal width in their log-odds, half on each side of 0.
_BINS = 58
_BIN_WIDTH = 0.25


class Tally(Struct, frozen=True):
    """The counts of some partitions. Each of `sums` has a row for each step of time.

    Attributes:
        starts: Those of the steps, which are `step` long. Without times there is one.
        sums: "confusion" is by class and decision, with unlabelled and unscored last. "calibration" has the
            weight, the probability and the events in each bin. "size" and "sample size" have the sums of the
            weights and of their variances. The others are the cells of the histograms, by their places,
            and such as "far 0" for the rows far outside a column's training range.
        trials: For each guaranteed limit, those of `trials_of`.
        subjects: Each subject's weight, if the rows name them.
    """

    rows: int
    starts: Floats
    step: float
    sums: dict[str | int, Floats]
    trials: list[list[pl.DataFrame]]
    subjects: list[pl.DataFrame] = field(default_factory=list)
    new_levels: Counter[tuple[str, str]] = field(default_factory=Counter)
    problem: str | None = None

    def without_cells(self) -> "Tally":
        """Without the values that only a few rows had, for a page that may be passed on."""
        common = {level: rows for level, rows in self.new_levels.items() if rows >= FEWEST_ROWS}
        return replace(self, new_levels=Counter(common), problem=None)

    def grouped(self, groups: Integers, count: int) -> dict[str | int, Floats]:
        """The sums, with each step added to its group."""
        grouped: dict[str | int, Floats] = {
            name: np.zeros((count, *each.shape[1:])) for name, each in self.sums.items()
        }
        for name, each in self.sums.items():
            np.add.at(grouped[name], groups, each)
        return grouped


class Counting(Struct, frozen=True):
    """What to count. It holds no rows, so it can be sent to a worker.

    Attributes:
        is_labelled: Whether the table has labels: in the column `labels`, beside it, or where the fit's were.
        limits: Those of the guarantee. It is `by_subject` if each subject counts equally.
    """

    policy: DecisionPolicy
    setup: Setup
    baseline: Baseline
    is_labelled: bool = False
    labels: str | None = None
    clock: Clock | None = None
    limits: tuple[Limit, ...] = ()
    by_subject: bool = False

    def over(self, dataset: Dataset) -> Tally:
        """The one pass."""
        return dataset.reduce(self._of_partition, self.merge)

    def _of_partition(self, partition: LoadedPartition) -> Tally:
        return self.of_table(partition.table, partition.number, partition.arrays.get("labels", self.labels))

    def of_table(self, table: Table, number: int = 0, labels: object = None) -> Tally:
        """The counts of one partition."""
        equations = self.policy.equations
        rows, linear_predictors = read_new_rows(equations, table, {})
        classes, weights, sources = self._cases(table, labels)
        times = None if self.clock is None else self.clock.read(table)
        subjects = subjects_of(table, self.setup)
        keys = None if subjects is None else subject_keys(subjects, number)
        if sources is not None:
            linear_predictors = linear_predictors[:, sources]
            times = None if times is None else times[sources]
            keys = None if keys is None else keys[sources]
        steps = _Steps.of(self.clock, times, linear_predictors.shape[1], weights, self.setup.design.is_survey)

        decisions = self.policy.decide(linear_predictors)
        shape = (len(equations.labels) + 1, len(self.policy.decisions) + 1)
        # Unlabelled and unscored rows have the code -1, and so come last.
        cells = classes.astype(np.int16) % shape[0] * shape[1] + decisions % shape[1]
        sums: dict[str | int, Floats] = {
            "confusion": steps.count(cells, shape[0] * shape[1]).reshape(-1, *shape),
            "size": steps.sizes(),
        }
        if self.is_labelled and equations.family.event is not None:
            sums["calibration"] = self._calibration(linear_predictors, classes, decisions >= 0, steps)
        places, sampled = steps.sample(number)
        sums |= self._histograms(rows, places if sources is None else sources[places], sampled)
        if self.baseline.score is not None and equations.family.event is not None:
            scores = equations.log_odds(linear_predictors[:, places], equations.family.event)
            sums["score"] = sampled.count(self.baseline.score.cells(scores), self.baseline.score.cell_count)

        units = keys if self.by_subject else None
        trials = [[trials_of(each, classes, decisions, weights, times, units)] for each in self.limits]
        by_subject = []
        if self.baseline.rows_are_clusters:
            keys = (np.arange(table.height) if sources is None else sources) + (number << 40)
        if keys is not None:
            each_row = pl.DataFrame(
                {"subject": keys, "weight": np.ones(len(keys)) if weights is None else weights}
            )
            by_subject.append(each_row.group_by("subject").sum())
        return Tally(
            rows=table.height,
            starts=steps.starts,
            step=steps.step,
            sums=sums,
            trials=trials,
            subjects=by_subject,
            new_levels=_new_levels(equations.encoding.factors, rows, table),
            problem=rows.problems.commonest_fatal(),
        )

    def _cases(self, table: Table, labels: object) -> tuple[Integers, Floats | None, Integers | None]:
        """Each case's class and weight and, if a row of counts makes two cases, its row."""
        sources = None
        if self.is_labelled:
            cases = read_labelled_cases(self.policy.equations, self.setup, table, labels)
            classes = cases.labels.codes
            weights = cases.weights
            sources = cases.source_rows(None)
        else:
            classes = np.full(table.height, -1, dtype=np.int8)
            weights = read_weights(table, weight_column(self.setup, table))
        if self.setup.design.is_survey and sources is None:
            weights = survey_weights(self.setup.design, table, weights)
        return classes, None if weights is None else np.nan_to_num(weights), sources

    def _calibration(
        self, linear_predictors: Floats, classes: Integers, is_scored: Flags, steps: "_Steps"
    ) -> Floats:
        if not (is_counted := is_scored & (classes >= 0)).all():
            places = np.flatnonzero(is_counted)
            linear_predictors = linear_predictors[:, places]
            classes = classes[places]
            steps = steps.take(places)
        probabilities = self.policy.decide_with_probabilities(linear_predictors).probabilities["probability"]
        bins = (
            (logit_of(probabilities.astype(np.float32)) / _BIN_WIDTH + _BINS / 2)
            .clip(0, _BINS - 1)
            .astype(np.intp)
        )
        cells = 2 * bins + (classes == self.policy.equations.family.event)
        by_class = steps.count(cells, 2 * _BINS).reshape(-1, _BINS, 2)
        return np.stack(
            [by_class.sum(axis=2), steps.count(bins, _BINS, probabilities), by_class[..., 1]], axis=1
        )

    def _histograms(self, rows: NewRows, places: Integers, sampled: "_Steps") -> dict[str | int, Floats]:
        watched = {each.name: each for each in watched_columns(self.policy.equations.encoding)}
        values = rows.values.take(places)
        sums: dict[str | int, Floats] = {"sample size": sampled.sizes()}
        for place, histogram in enumerate(self.baseline.columns):
            column = watched[histogram.name]
            found = column.read(values)
            sums[place] = sampled.count(histogram.cells(found), histogram.cell_count)
            far = np.flatnonzero(column.is_far(found))
            sums[f"far {place}"] = sampled.take(far).sizes()[:, 0]
        return sums

    def merge(self, first: Tally, second: Tally) -> Tally:
        """The counts of both, in steps that suit their joint range of times."""
        starts = np.concatenate([first.starts, second.starts])
        step = max(first.step, second.step)
        if self.clock is not None and len(starts):
            step = max(step, self.clock.step(starts.min(), starts.max()))
        starts, groups = np.unique(start_of_step(starts, step), return_inverse=True)
        joined = Tally(
            rows=first.rows + second.rows,
            starts=starts,
            step=step,
            sums={name: np.concatenate([each, second.sums[name]]) for name, each in first.sums.items()},
            trials=[a + b for a, b in zip(first.trials, second.trials, strict=True)],
            subjects=first.subjects + second.subjects,
            new_levels=first.new_levels + second.new_levels,
            problem=first.problem or second.problem,
        )
        return replace(joined, sums=joined.grouped(groups, len(starts)))


class _Steps(Struct, frozen=True, dict=True):
    """Some cases, with the step of time that each is in.

    Attributes:
        codes: Each case's place in `starts`. None if there are no times.
        are_counts: Whether the weights count rows, and aren't those of a sample.
    """

    starts: Floats
    step: float
    codes: Integers | None
    length: int
    weights: Floats | None
    are_counts: bool

    @classmethod
    def of(
        cls, clock: Clock | None, times: Floats | None, length: int, weights: Floats | None, is_survey: bool
    ) -> "_Steps":
        if clock is None or times is None:
            return cls(np.zeros(1), 1.0, None, length, weights, not is_survey)
        step = clock.step(times.min(), times.max()) if length else 1e-12
        starts, codes = steps_of(times, step)
        return cls(starts, step, codes, length, weights, not is_survey)

    @cached_property
    def lengths(self) -> Integers:
        """The number of cases in each step."""
        return (
            np.array([self.length])
            if self.codes is None
            else np.bincount(self.codes, minlength=len(self.starts))
        )

    def take(self, places: Integers) -> "_Steps":
        codes = None if self.codes is None else self.codes[places]
        weights = None if self.weights is None else self.weights[places]
        return replace(self, codes=codes, length=len(places), weights=weights)

    def sample(self, seed: int) -> tuple[Integers, "_Steps"]:
        """The places of a random sample, and those cases weighted to stand for all."""
        steps = max(len(self.starts), 1)
        most = max(_SAMPLED, _SAMPLED_OF_A_PERIOD * min(steps, MOST_PERIODS)) / steps
        lengths = self.lengths
        if lengths.max(initial=0) <= most:
            return np.arange(self.length), self
        shares = np.minimum(most / lengths, 1)
        generator = np.random.default_rng(seed)
        if self.codes is None:
            places = np.sort(generator.choice(self.length, int(most), replace=False, shuffle=False))
        else:
            places = np.flatnonzero(
                generator.random(self.length, np.float32) < shares.astype(np.float32)[self.codes]
            )
        taken = self.take(places)
        weights = 1 / shares[np.zeros(len(places), np.intp) if taken.codes is None else taken.codes]
        if taken.weights is not None:
            weights *= taken.weights
        return places, replace(taken, weights=weights, are_counts=False)

    def count(self, cells: Integers, cell_count: int, amounts: Numbers | Flags | None = None) -> Floats:
        """(steps, cells): the weight in each cell, times any `amounts`."""
        weights: Numbers | Flags | None = self.weights
        if amounts is not None:
            weights = amounts if weights is None else amounts * weights
        if self.codes is not None:
            cells = self.codes * cell_count + cells
        counts = np.bincount(cells, weights, len(self.starts) * cell_count)
        return counts.reshape(-1, cell_count).astype(np.float64)

    def sizes(self) -> Floats:
        """(steps, 2): the sum of the weights, and of their variances."""
        if self.weights is None:
            return np.column_stack([self.lengths, self.lengths]).astype(np.float64)
        cells = np.zeros(self.length, dtype=np.intp)
        totals = self.count(cells, 1)
        return np.hstack([totals, totals if self.are_counts else self.count(cells, 1, self.weights)])


def _new_levels(factors: list[Factor], rows: NewRows, table: Table) -> Counter[tuple[str, str]]:
    """The rows with each level that training didn't see, by column and level. Of very many, the commonest."""
    found: Counter[tuple[str, str]] = Counter()
    for factor in factors:
        is_new = rows.values.columns[factor.name] == UNSEEN
        if is_new.any():
            levels = table.series(table.find(factor.name)).filter(is_new).cast(pl.String).alias("level")
            counts = levels.value_counts().sort("count", "level", descending=[True, False])
            found.update(
                {(factor.name, level): count for level, count in counts.head(_MOST_NEW_LEVELS).rows()}
            )
    return found
