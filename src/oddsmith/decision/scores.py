"""Any model's scores beside the true labels, and everything that follows from the two."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from oddsmith.base.arguments import finite_number, flattened, share, whole_number
from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.caching import cached_property
from oddsmith.base.errors import DataError, RuleError
from oddsmith.base.forks import require_polars
from oddsmith.base.output import PathLike
from oddsmith.base.words import amount, counted, spelt
from oddsmith.decision import calibration, curves, overall, tables
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules import apply_rule
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.given import fixed_review, fixed_threshold
from oddsmith.decision.rules.parse import Fixed, read_costs, read_rule
from oddsmith.decision.sample import Sample
from oddsmith.decision.sentences import describe_counts
from oddsmith.decision.thresholds import LARGEST, Threshold, number_text
from oddsmith.decision.uncertainty.bootstrap import POOLED_CELLS, Question, bootstrap_table
from oddsmith.decision.uncertainty.compare import compare_scores
from oddsmith.decision.uncertainty.ranking import auc_interval
from oddsmith.notes.note import Note

if TYPE_CHECKING:
    from oddsmith.present.charts import ScoreCharts

MOST_RESAMPLES = 1_000_000
MOST_BINS = 100_000


@dataclass(frozen=True, eq=False, repr=False)
class LabelledScores(Sample):
    """An alarm is `score >= threshold`, or `score <= threshold` for scores that are lower in events.

    A threshold is a number, a Choice, a rating's name, or text such as "logit 2.5".
    """

    def __len__(self) -> int:
        return len(self.values)

    def __repr__(self) -> str:
        events = f"{amount(self.swept.events)} labelled {self.labels[1]}"
        return f"<Scores: {counted(self.n, 'row')}, {events}, as {self.scale}>"

    @property
    def probability(self) -> Floats:
        """Each row's probability of the event, after any recalibration; NaN where it has no score."""
        self.require_rows("Each row's probability")
        return self.probabilities(self.values).copy()

    @property
    def auc(self) -> float | None:
        """The chance that an event outscores a non-event, ties counting half; None with one label."""
        return None if np.isnan(self.ranking_auc) else self.ranking_auc

    @cached_property
    def notes(self) -> tuple[Note, ...]:
        return overall.notes_on(self)

    def threshold(self, given: Any) -> Threshold:
        """Where a given threshold falls among these scores."""
        if isinstance(given, Choice):
            return self._threshold_of(given, given.threshold, given.threshold_logit, given.cut)
        given = self._numbered(given)
        if not isinstance(given, str):
            return self.axis.typed(given)
        if not isinstance(rule := read_rule(given), Fixed):
            raise RuleError(f'"{given}" is a rule, and this takes a threshold. Pass it choose("{given}").')
        return fixed_threshold(self.axis, rule)

    def review_threshold(self, given: Any) -> Threshold | None:
        """Where the review band of a Choice, or of text such as "0.6, review 0.2", starts."""
        if isinstance(given, Choice) and given.review_cut is not None and given.review_threshold is not None:
            logit = given.review_threshold_logit
            return self._threshold_of(given, given.review_threshold, logit, given.review_cut)
        if isinstance(given, str) and isinstance(rule := read_rule(self._numbered(given)), Fixed):
            return fixed_review(self.axis, rule)
        return None

    def _numbered(self, rule: Any) -> Any:
        """A rating's name as the rule that is its number. Anything else stays as it is."""
        number = self.axis.number_of(rule) if self.ratings and isinstance(rule, str) else None
        return rule if number is None else number_text(number)

    def _threshold_of(self, choice: Choice, shown: float, logit: float | None, cut: float) -> Threshold:
        scale = choice.scale
        if scale == self.scale and choice.lower != self.lower:
            raise RuleError(
                "This choice was made on scores that run the other way. "
                f"Give both the same {spelt('direction', '--direction')}, or choose again."
            )
        if scale == "score" == self.scale:
            return Threshold(shown, None, 0.0 - cut if self.lower else cut)
        if scale == self.scale:
            # The choice may have been made under another recalibration than these scores have.
            level = cut if logit is None else logit
            here = float(self.axis.shown(level))
            is_same = abs(level) == LARGEST or math.isclose(here, shown, rel_tol=1e-6)
            return Threshold(shown if is_same else here, logit, cut)
        if "score" in (scale, self.scale):
            raise RuleError(
                f"This choice was made on the {scale} scale, and these scores are on the {self.scale} scale. "
                "Give scores of the same kind, or choose again."
            )
        return self.axis.typed(shown)

    def _thresholds(self, given: Iterable[Any], logit: Any = None) -> list[Threshold]:
        found = [self.threshold(each) for each in flattened(given)]
        found += [
            self.axis.typed_logit(each, exact=True) for each in flattened([] if logit is None else [logit])
        ]
        if not found and self.scale == "score":
            raise RuleError(
                "Scores on a scale of their own have no usual threshold. "
                + spelt("Give one, or use choose().", "Give one with --at or --rule.")
            )
        return found or [self.axis.typed(0.5)]

    def stops(self, most: int | None = None, near: Any = None) -> Integers | None:
        """Up to `most` rows of the sweep that trace it well, densest around the threshold `near`."""
        if most is None:
            return None
        centre = None if near is None else self.swept.stop(self.threshold(near).cut)
        return self.swept.spread(whole_number(most, "most", 16, 2**62), centre)

    def at(
        self,
        *thresholds: Any,
        logit: Any = None,
        by: Any = None,
        prevalence: float | None = None,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """Counts and measures at each threshold (0.5 by default), with Wilson intervals on the rates.

        `logit` gives cuts to apply exactly. `by` repeats the table for each value of a column. `prevalence`
        restates the measures and `alarms`, but not the four counts, for a field with that share of events.
        """
        require_polars("A table of counts")
        found = self._thresholds(thresholds, logit)
        return tables.at_table(self, found, by, _prevalence(prevalence), share(level, "level", 0.95))

    def counts(self, threshold: Any = None) -> Counts:
        """(tp, fp, fn, tn) at one threshold."""
        found = self._thresholds([] if threshold is None else [threshold])[0]
        return self.swept.counts(self.swept.stop(found.cut)).each(lambda cell: cell.item())

    def describe(self, threshold: Any = None) -> str:
        """In sentences: what a threshold catches, misses and falsely flags, beside the baseline accuracy."""
        return describe_counts(self.counts(threshold), self.labels, self.unscored_events)

    def sweep(self, *, most: int | None = None, near: Any = None) -> pl.DataFrame:
        """Counts and rates at a cut above all the scores, then at every distinct score, highest first."""
        return tables.sweep_table(self, self.stops(most, near))

    def decisions(self, *thresholds: Any, logit: Any = None) -> pl.DataFrame:
        """Each row's decision and outcome (TP, FP, FN or TN) at each threshold."""
        require_polars("A table of decisions")
        given, found = flattened(thresholds), self._thresholds(thresholds, logit)
        reviews: list[float | None] = [None] * len(found)
        for place, each in enumerate(given):
            if (review := self.review_threshold(each)) is not None:
                reviews[place] = review.cut
        return tables.decisions_table(self, list(zip(found, reviews, strict=True)))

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
        offered = None if among is None else [self.threshold(each) for each in flattened([among])]
        if offered == []:
            raise RuleError("among is empty. Give at least one threshold, or leave it out.")
        confidence = None if confidence is None else share(confidence, "confidence", 0.95, RuleError)
        return apply_rule.choose(self, self._numbered(rule), offered, confidence, _prevalence(prevalence))

    def measures(self, *, level: float = 0.95, method: str | None = None) -> pl.DataFrame:
        """AUC with its interval, average precision, KS, and the losses of the probabilities.

        `method="delong"` gives DeLong's plain interval, which is too narrow when events are few.
        """
        return overall.measures_table(self, share(level, "level", 0.95), _asks_for(method, "delong"))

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
        """Seeded bootstrap intervals for the named measures, or for all of them.

        A `threshold` adds the measures of its counts. If it is a Choice, its rule runs again on every
        resample, which gives "threshold" an interval. `most` pools neighbouring scores into so many cells.
        `method="percentile"` gives percentile intervals to AUC, average precision and KS too, like the rest.
        """
        question = self._question(threshold, prevalence)
        return bootstrap_table(
            question,
            flattened(measures) or question.names(),
            whole_number(resamples, "resamples", 10, MOST_RESAMPLES),
            share(level, "level", 0.95),
            None if most is None else whole_number(most, "most", 16, MOST_BINS),
            self.seed if seed is None else whole_number(seed, "seed", 0, 2**64),
            _asks_for(method, "percentile"),
        )

    def _question(self, threshold: Any, prevalence: float | None) -> Question:
        choice = threshold if isinstance(threshold, Choice) else None
        found = None if threshold is None else self.threshold(threshold)
        prevalence = _prevalence(choice.prevalence if choice and prevalence is None else prevalence)
        return Question(self, found, choice, prevalence)

    def intervals(
        self,
        threshold: Any = None,
        *,
        resamples: int = 1_000,
        level: float = 0.95,
        prevalence: float | None = None,
        method: str | None = None,
    ) -> pl.DataFrame:
        """Every figure with its interval and the `method` that gave it. `method` is as for `measures`."""
        require_polars("A table of intervals")
        question, level = self._question(threshold, prevalence), share(level, "level", 0.95)
        limits = auc_interval(self, level, plain=_asks_for(method, "delong"))
        closed = [("auc", self.ranking_auc, *limits, method or "delong-wilson")]
        if threshold is not None:
            row = self.at(threshold, prevalence=question.prevalence, level=level).row(0, named=True)
            rates = [name for name, measure in MEASURES.items() if measure.is_rate]
            closed += [
                (name, row[name], row[f"{name}_lower"], row[f"{name}_upper"], "wilson") for name in rates
            ]
        rest = [name for name in question.names() if name not in {row[0] for row in closed}]
        resampled = self.bootstrap(
            *rest,
            threshold=threshold,
            resamples=resamples,
            level=level,
            prevalence=prevalence,
            most=POOLED_CELLS,
        ).drop("resamples")
        return pl.concat([pl.DataFrame(closed, resampled.schema, orient="row").fill_nan(None), resampled])

    def roc(self, *, most: int | None = None) -> pl.DataFrame:
        return tables.stops_table(
            self, self.stops(most), lambda counts: tables.measured(counts, "fpr", "recall")
        )

    def precision_recall(self, *, most: int | None = None) -> pl.DataFrame:
        """Starts at the highest score: above it there is no alarm, and so no precision."""
        return tables.stops_table(
            self, self.stops(most), lambda counts: tables.measured(counts, "recall", "precision")
        )[1:]

    def lift(self, *shares: Any, bins: int = 10) -> pl.DataFrame:
        """Cumulative gain and lift in the top `shares` of the rows, or in `bins` equal steps."""
        bins = whole_number(bins, "bins", 1, MOST_BINS)
        points = np.unique([finite_number(each, "A share", DataError) for each in flattened(shares)])
        if len(points) and not 0 < points[0] <= points[-1] <= 1:
            wrong = points[0] if points[0] <= 0 else points[-1]
            raise DataError(f"A share of the rows is {wrong:g}. Give shares above 0 and up to 1, or bins=10.")
        return curves.lift_table(self, points if len(points) else np.arange(1, bins + 1) / bins)

    def costs(
        self,
        rule: str | None = None,
        *,
        at: Any = None,
        prevalence: float | None = None,
        most: int | None = None,
        **cells: Any,
    ) -> pl.DataFrame:
        """The total cost at every threshold, or at those given.

        Give a cost rule's text, or any of `tp`, `fp`, `fn` and `tn`: a number, a column's name or an array.
        """
        where = self.stops(most) if at is None else self._thresholds([at])
        return curves.cost_table(self, read_costs(rule, cells), where, _prevalence(prevalence))

    def net_benefit(self, *probabilities: Any, prevalence: float | None = None) -> pl.DataFrame:
        """The decision curve at these probabilities, or 0.01 to 0.99, beside alarms on all and none."""
        points = [share(each, "A threshold for net benefit", 0.2) for each in flattened(probabilities)]
        return curves.net_benefit_table(
            self, np.array(points or np.arange(1, 100) / 100), _prevalence(prevalence)
        )

    def calibration(self, bins: int = 10, *, equal_width: bool = False, level: float = 0.95) -> pl.DataFrame:
        """Predicted against observed shares of events, in bins of equal size or of equal width."""
        bins = whole_number(bins, "bins", 1, MOST_BINS)
        return calibration.calibration_table(self, bins, equal_width, share(level, "level", 0.95))

    def calibration_line(self, *, level: float = 0.95) -> pl.DataFrame:
        """The calibration intercept (ideally 0) and slope (ideally 1), with intervals."""
        return calibration.line_table(self, share(level, "level", 0.95))

    def recalibrate(self, method: str | Recalibration = "logistic") -> "LabelledScores":
        """The same ranking with better probabilities, by a map learnt here or on other rows.

        Thresholds are then typed and shown as those probabilities. A Choice keeps its decisions.
        """
        learnt = method if isinstance(method, Recalibration) else Recalibration.fit(self, method).rising()
        return replace(self, recalibration=learnt)

    def compare(
        self, other: "LabelledScores", *, thresholds: Any = None, level: float = 0.95
    ) -> pl.DataFrame:
        """Paired tests against another model's scores on the same rows: DeLong's, and McNemar's."""
        if not isinstance(other, LabelledScores):
            raise DataError(f"The other is a {type(other).__name__}, not Scores. Make it with od.scores().")
        return compare_scores(self, other, thresholds=thresholds, level=level)

    def report(self, path: PathLike, threshold: Any = None, *, rows: bool = False) -> None:
        """Write one HTML file that opens offline. It holds aggregates only, unless `rows` is set."""
        from oddsmith.present.report import write_scores_report

        write_scores_report(self, path, threshold, rows=rows)

    @property
    def chart(self) -> "ScoreCharts":
        """Altair charts, as in `scores.chart.roc()`."""
        from oddsmith.present.charts import ScoreCharts

        require_polars("A chart")
        return ScoreCharts(self)

    def __str__(self) -> str:
        from oddsmith.present.summary import summary_text

        return summary_text(self)

    def _repr_html_(self) -> str:
        from oddsmith.present.summary import summary_html

        return summary_html(self)


def _asks_for(method: object, plain: str) -> bool:
    if method is not None and method != plain:
        raise DataError(f'method is {method!r:.60}. Give "{plain}", or leave it out for the usual intervals.')
    return method is not None


def _prevalence(value: float | None) -> float | None:
    return None if value is None else share(value, "prevalence", 0.02)
