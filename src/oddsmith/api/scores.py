"""`scores` and `Scores`, the public face of any model's scores beside the true labels.

The face documents each call. The work is done by `decision.scores.LabelledScores`, which knows nothing of it.
"""

from typing import TYPE_CHECKING, Any, Unpack

import polars as pl

from oddsmith.base.arrays import Floats
from oddsmith.base.errors import DataError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.output import PathLike
from oddsmith.dataset.access import SourceOptions
from oddsmith.decision.measures import Counts
from oddsmith.decision.read_scores import read_scores
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.scores import LabelledScores
from oddsmith.notes.note import Note

if TYPE_CHECKING:
    from oddsmith.present.charts.accessors import ScoreCharts


@checks_keywords
def scores(
    labels: Any,
    *unnamed: Any,
    logit: Any = None,
    probability: Any = None,
    score: Any = None,
    direction: str = "higher",
    event: Any = None,
    weights: Any = None,
    by: Any = None,
    time: Any = None,
    table: Any = None,
    seed: int = 0,
    **options: Unpack[SourceOptions],
) -> "Scores":
    """Labels, with one of `logit`, `probability` or `score`, which is on any scale or an ordered rating.

    `direction="lower"` says that a `score` is lower in events, so that an alarm is `score <= threshold`.
    `weights` are as for `fit`: `Frequency`, `Sampling` with a survey's design, or plain, when whole ones are
    frequencies and fractional ones are sampling weights. Those are scaled to a mean of 1, and make every
    interval design-based. An SPSS file's own weights are used unless some are given, or False.
    `by` names each row's subject and `time` puts the rows in order, for guarantees and intervals.
    With a `table`, any of these may be a column's name, here and in later calls. A table may be a path, a
    LazyFrame or a Dask DataFrame, with the `options` of `fit` for reading and streaming.

    >>> scores([0, 0, 1, 1, 1], logit=[-2, -0.5, 0, 0.5, 2]).choose("min fn", among=[0.3, 0.5, 0.7]).threshold
    0.5
    """
    if unnamed:
        raise DataError(
            "The scores were given without their scale. Name it: scores(labels, probability=...), "
            "logit=..., or score=... for any other scale."
        )
    labelled = read_scores(
        labels,
        logit=logit,
        probability=probability,
        score=score,
        direction=direction,
        event=event,
        weights=weights,
        by=by,
        time=time,
        table=table,
        seed=seed,
        **options,
    )
    return Scores(labelled)


def labelled_of(scores: "Scores") -> LabelledScores:
    """The scores behind the face, for the other faces, the commands and the tests."""
    return scores._labelled


class Scores:
    """Scores beside their true labels, as `scores` and `Model.scores` give them. `print` shows a summary.

    An alarm is `score >= threshold`, or `score <= threshold` for scores that are lower in events.
    A threshold is a number, a Choice, a rating's name, or text such as "logit 2.5".
    """

    __slots__ = ("__weakref__", "_labelled")

    def __init__(self, labelled: LabelledScores) -> None:
        self._labelled = labelled

    def __reduce__(self) -> tuple[type["Scores"], tuple[LabelledScores]]:
        return Scores, (self._labelled,)

    def __len__(self) -> int:
        return len(self._labelled)

    # The scores.

    @property
    def probability(self) -> Floats:
        """Each row's probability of the event, after any recalibration; NaN where it has no score."""
        return self._labelled.probability

    @property
    def auc(self) -> float | None:
        """The chance that an event outscores a non-event, ties counting half; None with one label."""
        return self._labelled.auc

    @property
    def notes(self) -> tuple[Note, ...]:
        """What you must know about these scores."""
        return self._labelled.notes

    @property
    def recalibration(self) -> Recalibration | None:
        """The map that `recalibrate` learnt or was given."""
        return self._labelled.recalibration

    # Thresholds.

    def at(
        self,
        *thresholds: Any,
        logit: Any = None,
        by: Any = None,
        prevalence: float | None = None,
        level: float = 0.95,
    ) -> pl.DataFrame:
        """Counts and measures at each threshold (0.5 by default), with Wilson intervals on the rates.

        logit: cuts to apply exactly.
        by: a column or an array, for each of whose values the table is repeated.
        prevalence: restates the measures and `alarms`, but not the four counts, for that share of events.
        """
        return self._labelled.at(*thresholds, logit=logit, by=by, prevalence=prevalence, level=level)

    def groups(
        self, by: Any, threshold: Any = None, *, reference: Any = None, level: float = 0.95
    ) -> pl.DataFrame:
        """Each group's alarm rate, recall, false alarms, precision, AUC and calibration, with intervals.

        by: a column or an array that names each row's group.
        threshold: by default, that of the model that gave the scores, or else 0.5.
        reference: the group that each rate's `ratio` is to. By default, the largest.
        """
        return self._labelled.groups(by, threshold, reference=reference, level=level)

    def counts(self, threshold: Any = None) -> Counts:
        """(tp, fp, fn, tn) at one threshold."""
        return self._labelled.counts(threshold)

    def describe(self, threshold: Any = None) -> str:
        """In sentences: what a threshold catches, misses and falsely flags, beside the baseline accuracy."""
        return self._labelled.describe(threshold)

    def sweep(self, *, most: int | None = None, near: Any = None) -> pl.DataFrame:
        """Counts and rates at a cut above all the scores, then at every distinct score, highest first.

        most: thins the table to so many rows, which are densest around the threshold `near`.
        """
        return self._labelled.sweep(most=most, near=near)

    def decisions(self, *thresholds: Any, logit: Any = None) -> pl.DataFrame:
        """Each row's decision and outcome (TP, FP, FN or TN) at each threshold."""
        return self._labelled.decisions(*thresholds, logit=logit)

    def changes(self, before: Any, after: Any) -> pl.DataFrame:
        """The rows whose decision differs between two thresholds."""
        return self._labelled.changes(before, after)

    def choose(
        self,
        rule: Any,
        *,
        among: Any = None,
        confidence: float | None = None,
        prevalence: float | None = None,
    ) -> Choice:
        """The threshold that best meets a rule, such as "recall >= 0.9", "max f1" or "cost fn=10 fp=1".

        among: the thresholds to choose from. By default, every distinct score.
        confidence: the probability with which the rule's limit must hold on new data too.
        prevalence: the share of events where the threshold will be used, if it isn't that of these rows.
        """
        return self._labelled.choose(rule, among=among, confidence=confidence, prevalence=prevalence)

    # Measures and their intervals.

    def measures(self, *, level: float = 0.95, method: str | None = None) -> pl.DataFrame:
        """AUC with its interval, average precision, KS, and the losses of the probabilities.

        method: "delong" gives DeLong's plain interval, which is too narrow when events are few.
        """
        return self._labelled.measures(level=level, method=method)

    def partial_auc(self, *, fpr: Any = None, recall: Any = None, level: float = 0.95) -> pl.DataFrame:
        """The `area` under part of the ROC curve, also `standardised` so that guessing gives 0.5.

        fpr: the highest false-alarm rate, or a range as (from, to).
        recall: the lowest recall, or a range. The area is then that under specificity.
        """
        return self._labelled.partial_auc(fpr=fpr, recall=recall, level=level)

    def intervals(
        self,
        threshold: Any = None,
        *,
        resamples: int = 1_000,
        level: float = 0.95,
        prevalence: float | None = None,
        method: str | None = None,
    ) -> pl.DataFrame:
        """Every figure with its interval and the method that gave it. `method` is as for `measures`."""
        return self._labelled.intervals(
            threshold, resamples=resamples, level=level, prevalence=prevalence, method=method
        )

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

        threshold: adds the measures of its counts. The rule of a Choice runs again on every resample, which
            gives "threshold" an interval.
        most: pools neighbouring scores into so many cells.
        method: "percentile" gives percentile intervals to AUC, average precision and KS too, like the rest.
        """
        return self._labelled.bootstrap(
            *measures,
            threshold=threshold,
            resamples=resamples,
            level=level,
            prevalence=prevalence,
            most=most,
            seed=seed,
            method=method,
        )

    def compare(self, other: "Scores", *, thresholds: Any = None, level: float = 0.95) -> pl.DataFrame:
        """Paired tests against another model's scores on the same rows: DeLong's, and McNemar's.

        thresholds: one for each model, or one for both. By default, 0.5.
        """
        if not isinstance(other, Scores):
            raise DataError(f"The other is a {type(other).__name__}, not Scores. Make it with od.scores().")
        return self._labelled.compare(labelled_of(other), thresholds=thresholds, level=level)

    # Curves.

    def roc(self, *, most: int | None = None) -> pl.DataFrame:
        """The false-alarm rate and the recall at every distinct score, or at up to `most` of them."""
        return self._labelled.roc(most=most)

    def precision_recall(self, *, most: int | None = None) -> pl.DataFrame:
        """Recall and precision from the highest score down. Above it there is no alarm, so no precision."""
        return self._labelled.precision_recall(most=most)

    def lift(self, *shares: Any, bins: int = 10) -> pl.DataFrame:
        """Cumulative gain and lift in the top `shares` of the rows, or in `bins` equal steps."""
        return self._labelled.lift(*shares, bins=bins)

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
        return self._labelled.costs(rule, at=at, prevalence=prevalence, most=most, **cells)

    def net_benefit(self, *probabilities: Any, prevalence: float | None = None) -> pl.DataFrame:
        """The decision curve at these probabilities, or 0.01 to 0.99, beside alarms on all and on none."""
        return self._labelled.net_benefit(*probabilities, prevalence=prevalence)

    # Calibration.

    def calibration(self, bins: int = 10, *, equal_width: bool = False, level: float = 0.95) -> pl.DataFrame:
        """Predicted against observed shares of events, in bins of equal size or of equal width."""
        return self._labelled.calibration(bins, equal_width=equal_width, level=level)

    def calibration_curve(self, points: int = 100, *, level: float = 0.95) -> pl.DataFrame:
        """The `observed` share of events as a smooth curve in the `predicted`, with pointwise limits."""
        return self._labelled.calibration_curve(points, level=level)

    def calibration_line(self, *, level: float = 0.95) -> pl.DataFrame:
        """The calibration intercept (ideally 0) and slope (ideally 1), with intervals."""
        return self._labelled.calibration_line(level=level)

    def recalibrate(self, method: str | Recalibration = "logistic") -> "Scores":
        """The same ranking with better probabilities, by a "logistic" or "isotonic" fit, or by a given map.

        Thresholds are then typed and shown as those probabilities. A Choice keeps its decisions.
        """
        return Scores(self._labelled.recalibrate(method))

    # Presentation, which is imported only when it is asked for.

    def report(self, path: PathLike, threshold: Any = None, *, rows: bool = False, per: Any = None) -> None:
        """Write one HTML file that opens offline. It holds aggregates only, unless `rows` is set.

        per: a column, whose groups are compared as by `groups`.
        """
        from oddsmith.present.report.write import ReportRequest, write_scores_report

        write_scores_report(self._labelled, path, threshold, rows=rows, request=ReportRequest(per=per))

    @property
    def chart(self) -> "ScoreCharts":
        """Altair charts, as in `scores.chart.roc()`."""
        from oddsmith.present.charts.accessors import ScoreCharts

        require_polars("A chart")
        return ScoreCharts(self._labelled)

    def __repr__(self) -> str:
        return repr(self._labelled)

    def __str__(self) -> str:
        from oddsmith.present.summary import scores_summary
        from oddsmith.present.terminal import as_text

        return as_text(scores_summary(self._labelled))

    def _repr_html_(self) -> str:
        from oddsmith.present.notebook import as_html
        from oddsmith.present.summary import scores_summary

        return as_html(scores_summary(self._labelled))
