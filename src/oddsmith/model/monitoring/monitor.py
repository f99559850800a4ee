"""Compares a batch with what the model's own rows led one to expect, as a whole and in each period."""

from typing import Any

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.errors import DataError
from oddsmith.base.progress import announce
from oddsmith.base.records import cached_property, replace
from oddsmith.columns.convert.pandas_index import check_aligned
from oddsmith.dataset.access import SourceOptions, with_labels
from oddsmith.dataset.dataset import Dataset
from oddsmith.decision.measures import divide
from oddsmith.decision.rules.choice import NO_ALARM, Choice
from oddsmith.decision.rules.parse import Band, Limit, read_rule
from oddsmith.decision.rules.reasons import Promise
from oddsmith.estimators.abilities import Ability
from oddsmith.formula.expand import sources_of
from oddsmith.model.fitted import FittedModel
from oddsmith.model.monitoring import rates
from oddsmith.model.monitoring.drift import Drift, two_shares_p
from oddsmith.model.monitoring.guarantee import SequentialTest
from oddsmith.model.monitoring.histograms import Baseline
from oddsmith.model.monitoring.periods import Clock
from oddsmith.model.monitoring.rates import Expectation, Fraction, Rate
from oddsmith.model.monitoring.tally import Counting, Tally
from oddsmith.model.monitoring.watched import Watched, watched_columns
from oddsmith.model.new_data import narrowed, open_new, weight_column

# The chances of a false finding. The first is shared by every column, rate and period, and the second by the
# guarantee's limits. Together they are well under 5%, which leaves room for looking more than once.
DRIFT_ALPHA = 0.01
GUARANTEE_ALPHA = 0.025

_WORSE = {"unscored": 1, "recall": -1, "fpr": 1, "precision": -1, "accuracy": -1}
_FEWEST_LABELLED_ALARMS = 30


def monitor(model: FittedModel, data: Any, labels: Any, time: Any, reading: SourceOptions) -> "Monitoring":
    """Count the rows in one pass. They have labels if those are given, or are where the fit's were."""
    model.abilities.require(Ability.PROBABILITIES, "Monitoring")
    check_aligned({"data": data, "labels": labels})
    data, labels = with_labels(data, labels)
    dataset = open_new(model.equations, data, reading, labels, once=True)
    head = dataset.head
    setup = model.setup
    column = labels if isinstance(labels, str) else None
    responses = sources_of(setup.response)
    has_own_labels = bool(responses) and not head.members_are_terms and all(map(head.match, responses))
    is_labelled = labels is not None or has_own_labels
    promise = None if model.choice is None else model.choice.promise
    counting = Counting(
        policy=model.policy,
        setup=setup,
        baseline=baseline_of(model),
        is_labelled=is_labelled,
        labels=column,
        clock=None if time is None else Clock.of(head, time),
        limits=guaranteed_limits(model.choice) if is_labelled else (),
        by_subject=promise is not None
        and (promise.by_subject if isinstance(promise, Promise) else bool(setup.subject)),
    )
    roles = [
        column,
        time,
        weight_column(setup, head),
        setup.subject,
        *setup.design.subject_within,
        *responses,
    ]
    announce("Monitoring")
    tally = counting.over(narrowed(model.equations, dataset, *roles, *_domain_columns(model, dataset)))
    if not tally.sums["size"].any():
        raise DataError("There are no rows to monitor. Give a table with at least one.")
    return Monitoring(model, counting, tally, (*model.inputs, *dataset.paths))


def _domain_columns(model: FittedModel, dataset: Dataset) -> list[str]:
    """A survey's domain may be any expression, so all the columns are read for it."""
    return dataset.head.names if model.setup.design.domain is not None else []


def baseline_of(model: FittedModel) -> Baseline:
    """The model's, without what would mislead. It is empty if its file kept none."""
    baseline = model.results.baseline_under(model.policy) or Baseline()
    if baseline.prevalence != prevalence_of(model):
        return replace(baseline, columns=(), score=None)
    if len(model.parts) == 1 and baseline.score is not None and rates.scores_unlike_new_rows(model):
        return replace(baseline, score=None)
    return baseline


def prevalence_of(model: FittedModel) -> float | None:
    """The share of events that the threshold was chosen for, if one was stated."""
    return None if model.choice is None else model.choice.prevalence


def guaranteed_limits(choice: Choice | None) -> tuple[Limit, ...]:
    """The limits that were promised. They are read from the rule, which every format of file has."""
    if choice is None or choice.promise is None:
        return ()
    rule = read_rule(choice.rule)
    if isinstance(rule, Band):
        return rule.recall, rule.fpr
    return (rule,) if isinstance(rule, Limit) else ()


class Monitoring(Struct, frozen=True, eq=False, dict=True):
    """A batch's counts, and their tests. In every array the whole batch comes first, then each period."""

    model: FittedModel
    counting: Counting
    tally: Tally
    inputs: tuple[Any, ...] = ()

    # The counts.

    @cached_property
    def _periods(self) -> tuple[dict[str | int, Floats], pl.Series, str]:
        tally = self.tally
        whole = tally.grouped(np.zeros(len(tally.starts), dtype=np.intp), 1)
        if self.counting.clock is None:
            return whole, pl.Series("period", [], pl.Float64), ""
        groups, starts, length = self.counting.clock.periods(tally.starts)
        by_period = tally.grouped(groups, len(starts))
        return {name: np.concatenate([each, by_period[name]]) for name, each in whole.items()}, starts, length

    @property
    def sums(self) -> dict[str | int, Floats]:
        """Those of `Tally`, for the whole batch and then each period."""
        return self._periods[0]

    @property
    def periods(self) -> pl.Series:
        """Where each period starts. It is empty without times."""
        return self._periods[1]

    @property
    def period_name(self) -> str:
        """Such as "week"."""
        return self._periods[2]

    def _independent_share(self, name: str) -> Floats:
        """The independent rows that a unit of weight is worth, by Kish's formula, before any clustering."""
        totals, variances = self.sums[name].T
        return np.asarray(np.nan_to_num(divide(totals, variances)))

    @cached_property
    def _cluster_size(self) -> float:
        """That of the average row's cluster: the batch's own if it names them, or else the baseline's."""
        if not self.tally.subjects:
            return self.counting.baseline.cluster_size
        weights = pl.concat(self.tally.subjects).group_by("subject").sum()["weight"].to_numpy()
        return max(float(weights @ weights / self.sums["size"][0, 1]), 1.0)

    # Without labels.

    @cached_property
    def columns(self) -> list[tuple[Watched, Drift]]:
        """Each column's drift, from the one that moves the predictions most."""
        watched = {each.name: each for each in watched_columns(self.model.equations.encoding)}
        sizes = self.sums["sample size"][:, 0] * self._independent_share("sample size")
        clock = self.counting.clock
        found = []
        for place, histogram in enumerate(self.counting.baseline.columns):
            column = watched[histogram.name]
            drift = Drift.of(
                histogram, self.sums[place], sizes, self._cluster_size, self.sums[f"far {place}"]
            )
            moves_on = column.is_date or (clock is not None and clock.column == column.column)
            found.append((column, replace(drift, moves_on=moves_on)))
        return sorted(found, key=lambda each: (-each[1].move[0], -each[1].gap[0]))

    @cached_property
    def score(self) -> Drift | None:
        """The drift of the scores, among the rows that have one."""
        histogram = self.counting.baseline.score
        if histogram is None:
            return None
        counts = self.sums["score"].copy()
        counts[:, -1] = 0
        return Drift.of(
            histogram, counts, counts.sum(axis=1) * self._independent_share("sample size"), self._cluster_size
        )

    @cached_property
    def expectation(self) -> Expectation:
        """The rows that the rates are compared with."""
        return Expectation.of(self.model)

    @cached_property
    def decision_rates(self) -> list[Rate]:
        """The shares of alarms and of unscored rows."""
        expected = rates.decision_fractions(self.expectation.confusion, self.model)
        expected["unscored"] = rates.unscored_in_training(self.model)
        found = rates.decision_fractions(self.sums["confusion"], self.model)
        *decided, unscored = (self._rate(name, each, expected[name]) for name, each in found.items())
        return [*decided, replace(unscored, least_change=rates.least_rise_in_unscored(self.model))]

    def _rate(self, name: str, found: Fraction, expected: Fraction) -> Rate:
        baseline = self.counting.baseline
        score = (self.model.results.baseline_under(self.model.policy) or baseline).score
        # Rows of a cluster are taken to be as alike in their alarms and errors as in their scores.
        correlation = score.correlation if score else 1.0
        own_share = min(score.size / sum(score.counts), 1) if score else 1 / baseline.cluster_size
        counts, totals = found
        sizes = totals * self._independent_share("size") / (1 + (self._cluster_size - 1) * correlation)
        shares = np.broadcast_to(divide(*expected), counts.shape)
        return Rate(
            name, counts, totals, sizes, shares, float(expected[1].max()) * own_share, _WORSE.get(name, 0)
        )

    # With labels.

    @property
    def labelled(self) -> float:
        """The weight of the rows that have a label."""
        return float(self.sums["confusion"][0, :-1].sum())

    @cached_property
    def labelled_shares(self) -> tuple[float, float] | None:
        """The shares of alarms and of cleared rows that have labels, if those evidently differ."""
        if self.model.event is None or not self.labelled:
            return None
        confusion = self.sums["confusion"][0, :, :-1]
        cleared = confusion[:, NO_ALARM]
        by_decision = np.array([confusion.sum(axis=1) - cleared, cleared])
        totals = by_decision.sum(axis=1)
        labelled = by_decision[:, :-1].sum(axis=1)
        shares = np.nan_to_num(divide(labelled, totals))
        if not labelled[1] and (totals[1] > labelled[0] > 0 or labelled[0] >= _FEWEST_LABELLED_ALARMS):
            return float(shares[0]), 0.0
        p_value = two_shares_p(shares[:1], totals[0], shares[1:], totals[1:])[0]
        differ = p_value < 0.001 and shares.max() > 1.1 * shares.min()
        return (float(shares[0]), float(shares[1])) if differ else None

    @cached_property
    def error_rates(self) -> list[Rate]:
        """Recall, false alarms, precision and the share of events. Only precision if labels follow alarms."""
        if not self.labelled:
            return []
        expected = rates.error_fractions(self.expectation.confusion, self.model)
        if not self.expectation.is_held_out:
            expected = {name: (np.nan * count, total) for name, (count, total) in expected.items()}
        fractions = rates.error_fractions(self.sums["confusion"], self.model)
        found = [self._rate(name, each, expected[name]) for name, each in fractions.items()]
        if self.labelled_shares is not None:
            return [each for each in found if each.name == "precision"]
        if "calibration" in self.sums:
            rows, predicted, events = self.sums["calibration"].sum(axis=2).T
            # The intercept is known only as well as the training rows give it.
            fitted = np.array(float(self.model.measures()["n"][0]))
            # A stated share of events is what the threshold relies on. The probabilities don't know of it.
            share = np.asarray(prevalence_of(self.model) or divide(predicted, rows))
            found.append(self._rate("event_rate", (events, rows), (share * fitted, fitted)))
        return found

    @cached_property
    def tests(self) -> list[SequentialTest]:
        """Those of the guaranteed limits that these labels can test."""
        counting = self.counting
        if not self.labelled or self.lacks_subjects:
            return []
        return [
            SequentialTest.of(limit, parts, counting.clock is not None)
            for limit, parts in zip(counting.limits, self.tally.trials, strict=True)
            if self.labelled_shares is None or limit.measure == "precision"
        ]

    @property
    def lacks_subjects(self) -> bool:
        """Whether the guarantee is about subjects that have a column, and these rows don't name them."""
        return self.counting.by_subject and self.model.setup.subject is not None and not self.tally.subjects

    # What counts as a finding.

    @cached_property
    def alpha(self) -> float:
        """The level of each test of drift, by Bonferroni's correction."""
        count = len(self.columns) + 1 + len(self.decision_rates) + len(self.error_rates)
        return DRIFT_ALPHA / (count * (1 + len(self.periods)))

    @property
    def limit_alpha(self) -> float:
        """The level of each limit's test."""
        return GUARANTEE_ALPHA / max(len(self.counting.limits), 1)

    def is_found(self, compared: Drift | Rate) -> Flags:
        """Whether it is a finding in the whole batch, and in each period.

        A rate that has a guaranteed limit is judged by that alone: it may fall, and still keep the promise.
        """
        found = np.asarray(compared.is_found(self.alpha), dtype=bool)
        if isinstance(compared, Rate) and any(compared.name == each.limit.measure for each in self.tests):
            return np.zeros_like(found)
        return found

    @property
    def compared(self) -> list[Drift | Rate]:
        """Everything that is tested for drift."""
        score = [] if self.score is None else [self.score]
        return [*(drift for _, drift in self.columns), *score, *self.decision_rates, *self.error_rates]

    @cached_property
    def ok(self) -> bool:
        """Whether there is no finding."""
        is_broken = any(each.broken_at(self.limit_alpha) is not None for each in self.tests)
        return not (is_broken or any(self.is_found(each).any() for each in self.compared))
