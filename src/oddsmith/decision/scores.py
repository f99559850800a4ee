"""Any model's scores beside the true labels, and everything that follows from the two."""

import math
from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from oddsmith.base.arguments import finite_number, flattened, share, whole_number
from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.errors import DataError, RuleError
from oddsmith.base.forks import require_polars
from oddsmith.base.records import cached_property, replace
from oddsmith.base.words import amount, counted, spelt
from oddsmith.decision import calibration, curves, overall, tables
from oddsmith.decision.measures import RATES, Counts
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules import apply_rule
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.given import fixed_review, fixed_threshold
from oddsmith.decision.rules.parse import Fixed, read_costs, read_rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import describe_counts
from oddsmith.decision.thresholds import LARGEST, Threshold, number_text
from oddsmith.decision.uncertainty.bootstrap import (
    FIGURE_CELLS,
    POOLED_CELLS,
    BootstrapTarget,
    bootstrap_table,
)
from oddsmith.decision.uncertainty.by_group import group_table
from oddsmith.decision.uncertainty.compare import comparison_table, delong_test, mcnemar_test, paired
from oddsmith.decision.uncertainty.partial_auc import partial_auc_table
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.notes.note import Note

MOST_RESAMPLES = 1_000_000
MOST_BINS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class LabelledScores(Sample):
    """A sample with every question that can be asked of it. `od.Scores` is its face, and documents each.

    The methods check their arguments, place any thresholds among the scores, and hand on the work.
    """

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        events = f"{amount(self.swept.events)} labelled {self.labels[1]}"
        return f"<Scores: {counted(self.n, 'row')}, {events}, as {self.scale}>"

    @property
    def probability(self) -> Floats:
        """Each row's probability of the event."""
        self.require_rows("Each row's probability")
        return self.probabilities(self.values).copy()

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve; None with one label."""
        if np.isnan(self.ranking_auc):
            return None
        return self.ranking_auc

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        """What a user must know about these scores."""
        return overall.notes_on(self)

    def with_model_choice(self, choice: Choice) -> "LabelledScores":
        """The same scores, knowing their model's threshold. Whatever has been worked out is kept."""
        scores = copy(self)
        object.__setattr__(scores, "model_choice", choice)
        return scores

    # Placing thresholds.

    def threshold(self, given: Any) -> Threshold:
        """Where a number, a Choice, a rating's name or text such as "logit 2.5" falls among these scores."""
        if isinstance(given, Choice):
            return self._threshold_of(given)
        given = self._with_rating_numbered(given)
        if not isinstance(given, str):
            return self.axis.typed(given)
        rule = read_rule(given)
        if not isinstance(rule, Fixed):
            raise RuleError(f'"{given}" is a rule, and this takes a threshold. Pass it choose("{given}").')
        return fixed_threshold(self.axis, rule)

    def review_threshold(self, given: Any) -> Threshold | None:
        """Where the review band of a Choice, or of text such as "0.6, review 0.2", starts."""
        if isinstance(given, Choice):
            review = given.review_choice()
            return None if review is None else self._threshold_of(review)
        if isinstance(given, str):
            rule = read_rule(self._with_rating_numbered(given))
            if isinstance(rule, Fixed):
                return fixed_review(self.axis, rule)
        return None

    def stops(self, most: int | None = None, near: Any = None) -> Integers | None:
        """Up to `most` stops that trace the sweep well, densest around the threshold `near`; None for all."""
        if most is None:
            return None
        centre = None
        if near is not None:
            centre = self.swept.stop(self.threshold(near).cut)
        return self.swept.spread(whole_number(most, "most", 16, 2**62), centre)

    def _with_rating_numbered(self, rule: Any) -> Any:
        """A rating's name as the rule that is its number. Anything else stays as it is."""
        number = None
        if isinstance(rule, str):
            number = self.axis.number_of(rule)
        return rule if number is None else number_text(number)

    def _threshold_of(self, choice: Choice) -> Threshold:
        if choice.scale != self.scale:
            if "score" in (choice.scale, self.scale):
                raise RuleError(
                    f"This choice was made on the {choice.scale} scale, and these scores are on the "
                    f"{self.scale} scale. Give scores of the same kind, or choose again."
                )
            return self.axis.typed(choice.threshold)
        if choice.lower != self.lower:
            raise RuleError(
                "This choice was made on scores that run the other way. "
                f"Give both the same {spelt('direction', '--direction')}, or choose again."
            )
        if self.scale == "score":
            cut = 0.0 - choice.cut if self.lower else choice.cut
            return Threshold(choice.threshold, None, cut)
        # The choice may have been made under another recalibration than these scores have.
        level = choice.cut if choice.threshold_logit is None else choice.threshold_logit
        shown = float(self.axis.shown(level))
        if abs(level) == LARGEST or math.isclose(shown, choice.threshold, rel_tol=1e-6):
            shown = choice.threshold
        return Threshold(shown, choice.threshold_logit, choice.cut)

    def _thresholds(self, given: Iterable[Any], logits: Any = None) -> list[Threshold]:
        """The thresholds given and then the exact `logits`, or else 0.5."""
        thresholds = [self.threshold(each) for each in flattened(given)]
        if logits is not None:
            thresholds += [self.axis.typed_logit(each, exact=True) for each in flattened([logits])]
        if not thresholds and self.scale == "score":
            remedy = spelt("Give one, or use choose().", "Give one with --at or --rule.")
            raise RuleError(f"Scores on a scale of their own have no usual threshold. {remedy}")
        return thresholds or [self.axis.typed(0.5)]

    # What thresholds do.

    def at(
        self,
        *thresholds: Any,
        logit: Any = None,
        by: Any = None,
        prevalence: float | None = None,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """Counts and measures at each threshold, with Wilson intervals on the rates."""
        require_polars("A table of counts")
        placed = self._thresholds(thresholds, logit)
        return tables.at_table(self, placed, by, _prevalence(prevalence), _level(level))

    def groups(
        self, by: Any, threshold: Any = None, *, reference: Any = None, level: float = 0.95
    ) -> pl.DataFrame:
        """Each group's rates, AUC and calibration, and the ratios of its rates to the reference's."""
        require_polars("A table of groups")
        if not self.n:
            raise DataError("No row has a score, so there are no groups to compare. Check the scores.")
        given = self.model_choice if threshold is None else threshold
        placed = self._thresholds([] if given is None else [given])
        return group_table(self, by, placed[0], reference, _level(level))

    def counts(self, threshold: Any = None) -> Counts:
        """(tp, fp, fn, tn) at one threshold."""
        placed = self._thresholds([] if threshold is None else [threshold])
        return self.counts_at(placed[0])

    def describe(self, threshold: Any = None) -> str:
        """The counts at one threshold, in sentences."""
        return describe_counts(self.counts(threshold), self.labels, self.unscored_events)

    def sweep(self, *, most: int | None = None, near: Any = None) -> pl.DataFrame:
        """Counts and rates at every stop."""
        return tables.sweep_table(self, self.stops(most, near))

    def decisions(self, *thresholds: Any, logit: Any = None) -> pl.DataFrame:
        """Each row's decision and outcome at each threshold."""
        require_polars("A table of decisions")
        placed = self._thresholds(thresholds, logit)
        reviews = [self.review_threshold(each) for each in flattened(thresholds)]
        reviews += [None] * (len(placed) - len(reviews))
        return tables.decisions_table(self, placed, reviews)

    def changes(self, before: Any, after: Any) -> pl.DataFrame:
        """The rows whose decision differs between two thresholds."""
        return tables.changes_table(self, self.threshold(before), self.threshold(after))

    def choose(
        self,
        rule: Any,
        *,
        among: Any = None,
        confidence: float | None = None,
        prevalence: float | None = None,
    ) -> Choice:
        """The threshold that best meets `rule`. With `confidence`, its limit holds on new data too."""
        offered = None
        if among is not None:
            offered = [self.threshold(each) for each in flattened([among])]
            if not offered:
                raise RuleError("among is empty. Give at least one threshold, or leave it out.")
        if confidence is not None:
            confidence = share(confidence, "confidence", 0.95, RuleError)
        rule = self._with_rating_numbered(rule)
        return apply_rule.choose(self, rule, offered, confidence, _prevalence(prevalence))

    # Measures and their intervals.

    def measures(self, *, level: float = 0.95, method: str | None = None) -> pl.DataFrame:
        """The figures that need no threshold."""
        return overall.measures_table(self, _level(level), _asks_for(method, "delong"))

    def partial_auc(self, *, fpr: Any = None, recall: Any = None, level: float = 0.95) -> pl.DataFrame:
        """The area under the ROC curve over a range of the false-alarm rate or of recall."""
        if (fpr is None) == (recall is None):
            raise DataError("Partial AUC needs one range. Give fpr=0.1 (up to 10%) or recall=0.9 (from 90%).")
        over = "fpr" if recall is None else "recall"
        ends = [
            finite_number(each, over, DataError) for each in flattened([fpr if recall is None else recall])
        ]
        if len(ends) == 1:
            ends = [0.0, *ends] if recall is None else [*ends, 1.0]
        if len(ends) != 2 or not 0 <= ends[0] < ends[1] <= 1:
            shown = " to ".join(f"{each:g}" for each in ends[:3])
            raise DataError(f"The range of {over} is {shown}. Give two rising shares, such as 0.1 and 0.3.")
        return partial_auc_table(self, over, ends[0], ends[1], _level(level))

    def intervals(
        self,
        threshold: Any = None,
        *,
        resamples: int = 1_000,
        level: float = 0.95,
        prevalence: float | None = None,
        method: str | None = None,
    ) -> pl.DataFrame:
        """Every figure with its interval: by a formula for AUC and the rates, and otherwise by resampling."""
        require_polars("A table of intervals")
        target = self._bootstrap_target(threshold, prevalence)
        level = _level(level)
        limits = auc_interval(self, level, plain=_asks_for(method, "delong"))
        rows = [("auc", self.ranking_auc, limits.lower, limits.upper, method or "delong-wilson")]
        if threshold is not None:
            rates = self.at(threshold, prevalence=target.prevalence, level=level).row(0, named=True)
            for name in RATES:
                rows.append((name, rates[name], rates[f"{name}_lower"], rates[f"{name}_upper"], "wilson"))
        resampled = self.bootstrap(
            *(name for name in target.names() if name != "auc" and name not in RATES),
            threshold=threshold,
            resamples=resamples,
            level=level,
            prevalence=prevalence,
            most=POOLED_CELLS if target.goals else FIGURE_CELLS,
        ).drop("resamples")
        return pl.concat([pl.DataFrame(rows, resampled.schema, orient="row").fill_nan(None), resampled])

    def bootstrap(
        self,
        *measures: str,
        threshold: Any = None,
        resamples: int = 1_000,
        level: float = 0.95,
        prevalence: float | None = None,
        most: int | None = None,
        seed: int | None = None,
        method: str | None = None,
    ) -> pl.DataFrame:
        """Seeded bootstrap intervals for the named measures, or for all of them."""
        target = self._bootstrap_target(threshold, prevalence)
        return bootstrap_table(
            target,
            flattened(measures) or target.names(),
            resamples=whole_number(resamples, "resamples", 10, MOST_RESAMPLES),
            level=_level(level),
            most=None if most is None else whole_number(most, "most", 16, MOST_BINS),
            seed=self.seed if seed is None else whole_number(seed, "seed", 0, 2**64),
            plain=_asks_for(method, "percentile"),
        )

    def _bootstrap_target(self, threshold: Any, prevalence: float | None) -> BootstrapTarget:
        placed = None
        if threshold is not None:
            placed = self.threshold(threshold)
        choice = threshold if isinstance(threshold, Choice) else None
        if prevalence is None and choice is not None:
            prevalence = choice.prevalence
        return BootstrapTarget(self, placed, choice, _prevalence(prevalence))

    def compare(
        self, other: "LabelledScores", *, thresholds: Any = None, level: float = 0.95
    ) -> pl.DataFrame:
        """DeLong's test of AUC, and McNemar's at the two models' thresholds.

        Scores on a scale of their own have no usual threshold, so by default only their AUC is compared.
        """
        level = _level(level)
        a, b = paired(self, other)
        tests = [delong_test(a, b)]
        if thresholds is None and "score" not in (a.scale, b.scale):
            thresholds = 0.5
        if thresholds is not None:
            pair = thresholds if isinstance(thresholds, tuple | list) else [thresholds, thresholds]
            if len(pair) != 2:
                raise DataError(
                    f"thresholds has {counted(len(pair), 'value')}. Give one for each of the two models."
                )
            of_a = a.threshold(pair[0])
            of_b = b.threshold(pair[1])
            tests += [mcnemar_test(name, a, b, of_a, of_b) for name in ("accuracy", "recall", "fpr")]
        return comparison_table(tests, a.critical_value(level))

    # Curves.

    def roc(self, *, most: int | None = None) -> pl.DataFrame:
        """The false-alarm rate and the recall at every stop."""
        return tables.measures_at_stops(self, self.stops(most), "fpr", "recall")

    def precision_recall(self, *, most: int | None = None) -> pl.DataFrame:
        """Recall and precision at every stop but the first, which has no alarm and so no precision."""
        return tables.measures_at_stops(self, self.stops(most), "recall", "precision")[1:]

    def lift(self, *shares: Any, bins: int = 10) -> pl.DataFrame:
        """Cumulative gain and lift in the top `shares` of the rows, or in `bins` equal steps."""
        bins = whole_number(bins, "bins", 1, MOST_BINS)
        points = np.unique([finite_number(each, "A share", DataError) for each in flattened(shares)])
        if not len(points):
            points = np.arange(1, bins + 1) / bins
        if points[0] <= 0 or points[-1] > 1:
            wrong = points[0] if points[0] <= 0 else points[-1]
            raise DataError(f"A share of the rows is {wrong:g}. Give shares above 0 and up to 1, or bins=10.")
        return curves.lift_table(self, points)

    def costs(
        self,
        rule: str | None = None,
        *,
        at: Any = None,
        prevalence: float | None = None,
        most: int | None = None,
        **cells: Any,
    ) -> pl.DataFrame:
        """The total cost at every threshold, or at those given."""
        costs = read_costs(rule, cells)
        prevalence = _prevalence(prevalence)
        if at is None:
            return curves.costs_at_stops(self, costs, self.stops(most), prevalence)
        return curves.costs_at_thresholds(self, costs, self._thresholds([at]), prevalence)

    def net_benefit(self, *probabilities: Any, prevalence: float | None = None) -> pl.DataFrame:
        """The decision curve at these probabilities, or from 0.01 to 0.99."""
        given = [share(each, "A threshold for net benefit", 0.2) for each in flattened(probabilities)]
        points = np.array(given) if given else np.arange(1, 100) / 100
        return curves.net_benefit_table(self, points, _prevalence(prevalence))

    # Calibration.

    def calibration(self, bins: int = 10, *, equal_width: bool = False, level: float = 0.95) -> pl.DataFrame:
        """Predicted against observed shares of events, in bins."""
        bins = whole_number(bins, "bins", 1, MOST_BINS)
        return calibration.calibration_table(self, bins, equal_width, _level(level))

    def calibration_curve(self, points: int = 100, *, level: float = 0.95) -> pl.DataFrame:
        """A smooth curve of the observed share of events against the predicted, with a band."""
        return calibration.curve_table(self, whole_number(points, "points", 2, MOST_BINS), _level(level))

    def calibration_line(self, *, level: float = 0.95) -> pl.DataFrame:
        """The calibration intercept and slope."""
        return calibration.line_table(self, _level(level))

    def recalibrate(self, method: str | Recalibration = "logistic") -> "LabelledScores":
        """The same ranking with better probabilities, by a map learnt here or on other rows."""
        if isinstance(method, Recalibration):
            return replace(self, recalibration=method)
        return replace(self, recalibration=calibration.fit_recalibration(self, method).rising())


def _asks_for(method: object, plain: str) -> bool:
    """Whether the plain method was asked for, which is the only one that can be."""
    if method is not None and method != plain:
        raise DataError(f'method is {method!r:.60}. Give "{plain}", or leave it out for the usual intervals.')
    return method is not None


def _level(value: float) -> float:
    return share(value, "level", 0.95)


def _prevalence(value: float | None) -> float | None:
    if value is None:
        return None
    return share(value, "prevalence", 0.02)
