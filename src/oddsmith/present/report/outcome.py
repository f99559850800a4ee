"""A threshold and what it does to the last split's rows, as the report's answer opens with them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from oddsmith.base.words import amount, counted
from oddsmith.decision.measures import MEASURES, Counts, baseline_accuracy
from oddsmith.decision.rules.choice import Choice, onset
from oddsmith.decision.rules.parse import Limit, read_rule
from oddsmith.decision.sentences import stated
from oddsmith.present.cautions import beyond_guarantee
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.numerals import rate
from oddsmith.present.wording import is_given, label_pair, rows_title, with_confidence


@dataclass(frozen=True)
class Outcome:
    """`counts` are of the alarms, and `seen` count the rows that go to review as alarms too."""

    split: str
    where: str
    counts: Counts
    seen: Counts
    unscored: float = 0
    unscored_events: float | None = None
    is_fitted: bool = False
    has_chosen: bool = False  # Whether these very rows chose the threshold.
    caution: str = ""


@dataclass(frozen=True)
class Decision:
    """The explorer's script puts new values in place of `figures`, under the same names."""

    choice: Choice
    labels: tuple[str, str]
    actor: str
    outcome: Outcome | None
    prevalence: float | None
    remark: str = ""

    @property
    def lines(self) -> str:
        review = self.choice.review_printed
        return self.choice.printed + (f", with review {onset(self.choice.lower)} {review}" if review else "")

    def holds(self, conditions: str) -> bool:
        """Whether conditions such as "band !own" all hold as the page opens."""
        guaranteed = guaranteed_measure(self.choice)
        holding = {
            "band": self.choice.review_cut is not None,
            "prevalence": self.prevalence is not None,
            "guaranteed": guaranteed and (guaranteed != "precision" or self.prevalence is None),
            "own": True,
            "picked": False,
        }
        return all(bool(holding[word.lstrip("!")]) != word.startswith("!") for word in conditions.split())

    @property
    def why(self) -> str:
        choice = self.choice
        if not is_given(choice):
            rule = f"the rule “{choice.rule}”{with_confidence(choice)}"
            return f"{self.lines}, from {rule}{choice.where()}. {choice.reason}"
        is_usual = choice.scale != "score" and choice.threshold == 0.5 and choice.review_cut is None
        origin = "where the event becomes the likelier label" if is_usual else "as given"
        return f"{self.lines}, {origin}. No rule chose it. {self.remark}".strip()

    @property
    def unscored(self) -> str:
        """Rows without a score are in none of the counts."""
        outcome = self.outcome
        if outcome is None or not outcome.unscored:
            return ""
        among = ""
        if outcome.unscored_events is not None:
            among = f", {amount(outcome.unscored_events) if outcome.unscored_events else 'none'} of them"
            among = f"{among} labelled {self.labels[1]}"
        return (
            f"Not counted here, and never flagged: {counted(outcome.unscored, 'row')} without a score{among}."
        )

    @property
    def figures(self) -> Mapping[str, str]:
        figures = {
            "threshold": self.choice.printed,
            "review": self.choice.review_printed or "",
            "prevalence": "" if self.prevalence is None else stated(self.prevalence),
            "lines": self.lines,
            "rule": "",
        }
        if self.outcome is None:
            return figures
        counts, seen = self.outcome.counts, self.outcome.seen
        field = counts.real().restated(self.prevalence)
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
            "precision": MEASURES["precision"](field),
            "accuracy": MEASURES["accuracy"](field),
            "baseline": baseline_accuracy(field),
        }
        figures |= {name: amount(value) for name, value in amounts.items()}
        figures["reviewed_rows"] = counted(amounts["reviewed"], "row")
        figures |= {name: "undefined" if math.isnan(value) else rate(value) for name, value in rates.items()}
        return figures | {"commoner": self.labels[int(field.events > field.others)]}


def guaranteed_measure(choice: Choice) -> str | None:
    if choice.confidence is None:
        return None
    rule = read_rule(choice.rule)
    return rule.measure if isinstance(rule, Limit) else "band"


def decision_on_rows(stops: Stops, actor: str, remark: str = "") -> Decision:
    split, scores = stops.last
    choice = stops.choice
    table = stops.tables[split]
    counts = _counts(table.row(stops.chosen, named=True))
    outcome = Outcome(
        split,
        rows_title(split, scores.fitted),
        counts,
        seen=counts if stops.review is None else _counts(table.row(stops.review, named=True)),
        unscored=scores.unscored,
        unscored_events=scores.unscored_events,
        is_fitted=scores.fitted,
        has_chosen=counts == choice.counts and not is_given(choice),
        caution="" if scores.fitted else beyond_guarantee(choice, table.row(stops.chosen, named=True)),
    )
    return Decision(choice, label_pair(stops.scores.labels), actor, outcome, stops.prevalence, remark)


def _counts(row: Mapping[str, Any]) -> Counts:
    return Counts(*(row[cell] for cell in Counts._fields))


def decision_in_file(evidence: Evidence) -> Decision:
    choice = evidence.model.policy.threshold
    return Decision(
        choice, label_pair(evidence.model.labels), "the model", _stored(evidence), choice.prevalence
    )


def _stored(evidence: Evidence) -> Outcome | None:
    """A model file holds the counts at its threshold, unless that was changed after loading."""
    choice = evidence.model.policy.threshold
    split = evidence.last
    if evidence.confusion is not None:
        others, events = evidence.cells[:, 2:].sum(axis=1).tolist()
        is_fitted = evidence.is_fitted(split)
        seen = _with_review(evidence.counts, events, others)
        unscored = evidence.measures["unscored"][-1]
        return Outcome(split, rows_title(split, is_fitted), evidence.counts, seen, unscored, None, is_fitted)
    if choice.counts is None:
        return None
    seen = _with_review(choice.counts, choice.review_events or 0, choice.review_others or 0)
    where = choice.chosen_on or "the rows given"
    unscored = choice.unscored_events or 0
    return Outcome(split, where, choice.counts, seen, unscored, unscored, has_chosen=not is_given(choice))


def _with_review(counts: Counts, events: float, others: float) -> Counts:
    return Counts(counts.tp + events, counts.fp + others, counts.fn - events, counts.tn - others)
