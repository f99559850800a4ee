"""A threshold and what it does to the reported rows, in words that can follow the threshold as it moves.

Their figures are gaps, which the page's script fills under the same names (`figuresOf` in figures.js). A
phrase may show only under conditions, each of which "!" negates:

    band        There is a review band.
    prevalence  The figures are restated for another event rate.
    guaranteed  The guarantee holds.
    own         The lines are the report's own.
    picked      A rule that was picked on the page has put them elsewhere.
"""

import math
from collections.abc import Mapping
from string import Formatter
from typing import Any

from msgspec import Struct

from oddsmith.base.records import cached_property
from oddsmith.base.words import amount, counted
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Limit, read_rule
from oddsmith.decision.sentences import stated
from oddsmith.formula.bins.points import PointScale
from oddsmith.present.charts.stops import Stops, card_for
from oddsmith.present.evidence import Evidence, Reviewed
from oddsmith.present.findings.cautions import beyond_guarantee, rows_left_out
from oddsmith.present.findings.threshold import line_titles, lines_text, threshold_text
from oddsmith.present.numerals import rate
from oddsmith.present.sections import Card, Fact, Gap, Phrase, Text
from oddsmith.present.wording import label_pair, rows_title, sentences

FITTED_CAUTION = Fact("Caution", "The model has seen these rows, so expect it to do less well on new ones.")
_OPTIMISTIC = "The threshold was chosen on these same rows, so the figures are a little optimistic."


class ReportedRows(Struct, frozen=True):
    """The rows that an answer is about, with their counts at the threshold.

    Attributes:
        where: The rows in words, as in "the test rows".
        counts: Of the alarms alone.
        seen: The same, with the rows that go to review counted as alarms.
        has_chosen: Whether these very rows chose the threshold.
        caution: A sentence, if they miss the guarantee.
    """

    split: str
    where: str
    counts: Counts
    seen: Counts
    unscored: float
    unscored_events: float | None = None
    is_fitted: bool = False
    has_chosen: bool = False
    caution: str = ""


class ThresholdAnswer(Struct, frozen=True, dict=True):
    """The headline, cards and facts of an answer with a threshold.

    Attributes:
        labels: The other label and the event.
        actor: What raises the alarms, as in "the model".
        rows: None for a model file without counts at this threshold.
        stops: What the page can move the threshold among. None if it can't be moved.
        remark: A sentence to follow a threshold that was given.
        card: The scale of a scorecard, whose threshold is told in points.
    """

    choice: Choice
    labels: tuple[str, str]
    actor: str
    rows: ReportedRows | None
    prevalence: float | None
    stops: Stops | None = None
    remark: str = ""
    card: PointScale | None = None

    @classmethod
    def on_rows(cls, stops: Stops, actor: str, remark: str = "") -> "ThresholdAnswer":
        """The answer for scores that are at hand."""
        split = stops.reported
        scores = stops.splits[split]
        choice = stops.choice
        figures = stops.tables[split].row(stops.chosen, named=True)
        counts = seen = _counts_in(figures)
        if stops.review is not None:
            seen = _counts_in(stops.tables[split].row(stops.review, named=True))
        rows = ReportedRows(
            split,
            rows_title(split, scores.fitted),
            counts,
            seen,
            scores.unscored,
            scores.unscored_events,
            is_fitted=scores.fitted,
            has_chosen=counts == choice.counts and not choice.is_given,
            caution="" if scores.fitted else beyond_guarantee(choice, figures),
        )
        labels = label_pair(stops.scores.labels)
        return cls(choice, labels, actor, rows, stops.prevalence, stops, remark, stops.card)

    @classmethod
    def in_file(cls, evidence: Evidence, choice: Choice) -> "ThresholdAnswer":
        """The answer from the counts that a model file holds."""
        labels = label_pair(evidence.model.labels)
        card = card_for(evidence.model, choice)
        return cls(choice, labels, "the model", _stored_rows(evidence, choice), choice.prevalence, card=card)

    @property
    def _lines(self) -> str:
        return lines_text(self.choice, self.card)

    @property
    def _alarms_are_lower(self) -> bool:
        return self.choice.lower or self.card is not None

    def headline(self) -> Phrase:
        """What the threshold catches and falsely flags."""
        rows = self.rows
        if rows is None:
            start = "from a probability of" if self.card is None else "up to"
            return Phrase([f"The model raises an alarm {start} {self._lines}."])
        if rows.counts.events and rows.counts.others:
            does = self._phrase(
                "catches {recall} of the {which} labelled {event} and falsely flags {fpr} of the rest, "
                "on {where}",
                which="scored rows" if rows.unscored and rows.unscored_events != 0 else "rows",
                event=self.labels[1],
                where=rows.where,
            )
        else:
            does = self._phrase("flags {alarms} of {where}", where=rows.where)
        review = self._phrase(
            " {start} {review}, review takes another {reviewed_rows}, which leaves {fn} missed.",
            when="band",
            start="Up to" if self._alarms_are_lower else "From",
        )
        return self._phrase(
            "At a threshold of {threshold}{side}, {actor} {does}.{band}",
            side=" or lower" if self._alarms_are_lower else "",
            actor=self.actor,
            does=does,
            band=review,
        )

    def cards(self) -> list[Card]:
        """The counts, and then the load of a review band or else the accuracy."""
        if self.rows is None or not self.rows.counts.total:
            return []
        other, event = self.labels
        counts = self.rows.counts
        of_events = f"of {amount(counts.events)} labelled {event}"
        reviewed = self._phrase(
            "of {total} rows; {review_events} labelled {event}",
            when="band",
            total=amount(counts.total),
            event=event,
        )
        baseline = self._phrase(
            "{baseline} by always answering {commoner}{restated}",
            when="!band",
            restated=self._phrase(", where {prevalence} are events", when="prevalence"),
        )
        return [
            Card("Caught", self._gap("tp"), of_events, "tp"),
            Card("Missed", self._gap("fn"), of_events, "fn"),
            Card("False alarms", self._gap("fp"), f"of {amount(counts.others)} labelled {other}", "fp"),
            Card("To review", self._gap("reviewed"), reviewed, "review"),
            Card("Accuracy", self._gap("accuracy"), baseline),
        ]

    def left_out(self) -> str:
        """A sentence on any rows without a score."""
        rows = self.rows
        if rows is None or not rows.counts.total:
            return ""
        return rows_left_out(rows.split, rows.unscored, rows.unscored_events, self.labels[1])

    def facts(self) -> list[Fact]:
        """Where the threshold came from, what it promises, and what to beware of."""
        facts = [Fact("Threshold", self._origin(), anchor="why")]
        if self.choice.guarantee:
            facts.append(Fact("Guarantee", self._guarantee(), anchor="guarantee"))
        if self.rows is not None and self.rows.counts.total:
            in_use = (
                "Where {prevalence} of rows are events, precision would be {precision}. "
                "The counts above are not restated."
            )
            facts.append(Fact("In use", self._phrase(in_use, when="prevalence")))
        return facts + self._cautions()

    def _origin(self) -> Phrase:
        choice = self.choice
        if choice.is_given:
            is_usual = choice.scale != "score" and choice.threshold == 0.5 and choice.review_cut is None
            source = "where the event becomes the likelier label" if is_usual else "as given"
            own = sentences(f"{threshold_text(choice)}, {source}. No rule chose it.", self.remark)
        else:
            own = f"{threshold_text(choice)}{choice.where()}. {choice.reason}"
        if self.card is not None:
            own = f"{self._lines}. As a probability that is {own}"
        parts = [self._phrase("{own}", when="own", own=own)]
        if self.stops is not None:
            by_rule = self._phrase(
                "picked on this page by the rule “{rule}”, on {where}.",
                when="picked",
                where=rows_title(self.stops.lead, self.stops.scores.fitted),
            )
            moved = self._phrase(
                "{lines}, {by_rule}{by_hand} The report was written for {own}.",
                when="!own",
                by_rule=by_rule,
                by_hand=self._phrase("set by hand on this page.", when="!picked"),
                own=self._lines,
            )
            parts.append(moved)
        scale = "score" if choice.scale == "score" or self.card else "probability"
        onwards = "down" if self._alarms_are_lower else "up"
        return Phrase([*parts, f" A {scale} from the threshold {onwards} raises an alarm."])

    def _guarantee(self) -> Phrase:
        choice = self.choice
        counted_on = ""
        if choice.chosen_on and not (self.rows and self.rows.has_chosen):
            counted_on = f"That count is of {choice.chosen_on}."
        moved = "None. It holds only at {own}, to which Reset returns."
        restated = "None. A guarantee of precision holds only at the event rate of the rows that chose it."
        return Phrase(
            [
                self._phrase("{promise}", when="guaranteed", promise=sentences(choice.guarantee, counted_on)),
                self._phrase(moved, when="!own", own=self._lines),
                self._phrase(restated, when="own !guaranteed"),
            ]
        )

    def _cautions(self) -> list[Fact]:
        rows = self.rows
        if rows is None:
            return []
        if rows.is_fitted:
            return [FITTED_CAUTION]
        facts = []
        caution = _OPTIMISTIC if rows.has_chosen else rows.caution
        if caution:
            facts.append(Fact("Caution", self._phrase("{caution}", when="own", caution=caution)))
        if self.stops is not None and self.stops.lead == rows.split:
            facts.append(Fact("Caution", self._phrase(_OPTIMISTIC, when="picked")))
        return facts

    def _phrase(self, template: str, when: str = "", **words: Text) -> Phrase:
        """Fill a template's fields from `words`, and make gaps of the rest. Users' text goes in `words`."""
        parts: list[str | Gap | Phrase] = []
        for literal, name, _, _ in Formatter().parse(template):
            parts.append(literal)
            if name in words:
                parts.append(words[name])
            elif name is not None:
                parts.append(self._gap(name))
        return Phrase(parts, when, all(map(self._holds, when.split())))

    def _gap(self, name: str) -> Gap:
        return Gap(name, self._figures[name])

    def _holds(self, condition: str) -> bool:
        """Whether a condition holds before anything is moved."""
        if condition.startswith("!"):
            return not self._holds(condition[1:])
        guaranteed = guaranteed_measure(self.choice)
        is_restated = self.prevalence is not None
        conditions = {
            "band": self.choice.review_cut is not None,
            "prevalence": is_restated,
            "guaranteed": guaranteed is not None and not (guaranteed == "precision" and is_restated),
            "own": True,
            "picked": False,
        }
        return conditions[condition]

    @cached_property
    def _figures(self) -> dict[str, str]:
        """The text of each gap before anything is moved."""
        threshold, review = line_titles(self.choice, self.card)
        figures = {
            "threshold": threshold,
            "review": review or "",
            "prevalence": "" if self.prevalence is None else stated(self.prevalence),
            "lines": self._lines,
            "rule": "",
        }
        if self.rows is None:
            return figures
        counts = self.rows.counts
        seen = self.rows.seen
        in_use = counts.real().restated(self.prevalence)
        amounts = {
            "tp": counts.tp,
            "fp": counts.fp,
            "fn": seen.fn,
            "alarms": counts.alarms,
            "review_events": seen.tp - counts.tp,
            "reviewed": seen.alarms - counts.alarms,
        }
        rates = {
            "recall": MEASURES["recall"](counts),
            "fpr": MEASURES["fpr"](counts),
            "precision": MEASURES["precision"](in_use),
            "accuracy": MEASURES["accuracy"](in_use),
            "baseline": baseline_accuracy(in_use),
        }
        figures |= {name: amount(value) for name, value in amounts.items()}
        for name, value in rates.items():
            figures[name] = "undefined" if math.isnan(value) else rate(value)
        figures["reviewed_rows"] = counted(amounts["reviewed"], "row")
        figures["commoner"] = self.labels[int(in_use.events > in_use.others)]
        return figures


def guaranteed_measure(choice: Choice) -> str | None:
    """The measure that a choice guarantees, "band" if it guarantees two, or None."""
    if choice.confidence is None:
        return None
    rule = read_rule(choice.rule)
    return rule.measure if isinstance(rule, Limit) else "band"


def _counts_in(row: Mapping[str, Any]) -> Counts:
    return Counts(*(row[cell] for cell in Counts._fields))


def _stored_rows(evidence: Evidence, choice: Choice) -> ReportedRows | None:
    """A model file holds the last split's counts. A threshold chosen after loading has only its own."""
    split = evidence.last
    if evidence.confusion is not None:
        counts = evidence.counts
        seen = (evidence.reviewed or Reviewed(0, 0)).as_alarms(counts)
        is_fitted = evidence.is_fitted(split)
        rates = evidence.model.results.rates_under(evidence.model.policy) or {}
        unscored_events = rates.get("unscored_events")
        return ReportedRows(
            split,
            evidence.last_rows_title,
            counts,
            seen,
            evidence.unscored,
            unscored_events,
            is_fitted=is_fitted,
        )
    if choice.counts is None:
        return None
    seen = Reviewed(choice.review_events or 0, choice.review_others or 0).as_alarms(choice.counts)
    where = choice.chosen_on or rows_title("data", fitted=False)
    unscored = choice.unscored_events or 0
    return ReportedRows(
        "data", where, choice.counts, seen, unscored, unscored, has_chosen=not choice.is_given
    )
