"""Why a rule chose its threshold, and what a guarantee promises.

Each reason holds facts, which a model file keeps, and words them only when asked.
"""

from collections.abc import Callable
from typing import Self

from msgspec import Struct

from oddsmith.base.records import replace
from oddsmith.base.words import amount, counted, option
from oddsmith.decision.measures import MEASURES, Counts
from oddsmith.decision.rules.parse import Band, Costs, Fewest, Highest, Limit, Rule
from oddsmith.decision.sentences import percent, stated

# From a threshold as it was printed to the same threshold as it is now printed.
Reprint = Callable[[str], str]

_ERRORS = {"fn": ("miss", "misses"), "fp": ("false alarm", "false alarms")}


class ReasonContext(Struct, frozen=True):
    """What a reason takes from its choice: the rule, the printed thresholds and the scores' direction.

    is_survey: whether the rows that chose have sampling weights, so that nothing can be guaranteed.
    """

    rule: Rule
    printed: str
    review_printed: str | None
    lower: bool
    is_survey: bool = False


class _Reason(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="reason"):
    """The base of every reason."""

    def message(self, context: ReasonContext) -> str:
        """The reason in sentences."""
        raise NotImplementedError

    def reprinted(self, reprint: Reprint) -> Self:
        """The same reason after a recalibration has changed how thresholds are printed."""
        return self


class GivenThreshold(_Reason, frozen=True, kw_only=True, tag="given"):
    """The rule was a number."""

    before_recalibration: bool = False

    def message(self, context: ReasonContext) -> str:
        """That nothing was chosen."""
        if self.before_recalibration:
            return "The threshold was set before the recalibration, which changes no decision."
        return "The threshold was given."


class Rival(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The nearest threshold that ties with the winner, and its errors less the winner's."""

    printed: str
    more_misses: float
    more_false_alarms: float

    def message(self, rule: Rule) -> str:
        """How it lost."""
        if not self.more_misses and not self.more_false_alarms:
            return f"{self.printed} decides every row alike."
        if isinstance(rule, Highest):
            subject = MEASURES[rule.measure].title
        elif isinstance(rule, Costs):
            subject = "gain" if rule.as_gain else "cost"
        else:
            subject = "false alarms" if self.more_misses else "misses"
        if self.more_misses > 0:
            loss = _more(self.more_misses, *_ERRORS["fn"])
        else:
            loss = _more(self.more_false_alarms, *_ERRORS["fp"])
        return f"{self.printed} ties on {subject} and has {loss}."


class BestCandidate(_Reason, frozen=True, kw_only=True, tag="best"):
    """The threshold is the best on these rows.

    value: of what the rule optimises, which is a count of errors, a measure or a total cost.
    offered: how many thresholds were given to choose among, if any were.
    """

    value: float
    unscored_events: float = 0
    offered: int | None = None
    prevalence: float | None = None
    rival: Rival | None = None

    def message(self, context: ReasonContext) -> str:
        """What it is best at, how any tie was broken, and what that doesn't promise."""
        merit = f"{context.printed} has {self._merit(context.rule)}"
        if self.offered is not None:
            merit += f", of the {counted(self.offered, 'threshold')} given"
        if self.prevalence is not None:
            merit += f", at a prevalence of {stated(self.prevalence)}"
        sentences = [f"{merit}."]
        if self.rival is not None:
            sentences.append(self.rival.message(context.rule))
        if caution := _caution(context.rule, context):
            sentences.append(caution)
        return " ".join(sentences)

    def _merit(self, rule: Rule) -> str:
        if isinstance(rule, Fewest):
            _, errors = _ERRORS[rule.cell]
            return f"the fewest {errors} ({amount(self.value)})"
        if isinstance(rule, Highest):
            return f"the highest {MEASURES[rule.measure].title} ({self.value:.4g})"
        if isinstance(rule, Costs):
            if rule.as_gain:
                return f"the highest gain ({_total_text(0.0 - self.value)} in all)"
            return f"the lowest cost ({_total_text(0.0 + self.value)} in all)"
        assert isinstance(rule, Limit)
        if rule.measure != "recall":
            return f"the fewest misses ({amount(self.value)}) with {limit_text(rule)}"
        merit = f"the fewest false alarms ({amount(self.value)}) with {limit_text(rule)}"
        if self.unscored_events:
            merit += f", counting {counted(self.unscored_events, 'unscored event')} as missed"
        return merit

    def reprinted(self, reprint: Reprint) -> Self:
        """With the rival's threshold reprinted."""
        if self.rival is None:
            return self
        return replace(self, rival=replace(self.rival, printed=reprint(self.rival.printed)))


class OrderStatistic(_Reason, frozen=True, kw_only=True, tag="order_statistic"):
    """A guarantee of recall, or of the false-alarm rate, allows so many `errors` in so many `trials`."""

    errors: int
    trials: int
    one_per_subject: bool = False
    among_offered: bool = False

    def message(self, context: ReasonContext) -> str:
        """How many errors the promise allows."""
        assert isinstance(context.rule, Limit)
        if context.rule.measure == "recall":
            end = "lowest" if context.lower else "highest"
            errors = f"misses at most {amount(self.errors)} of {counted(self.trials, 'event')}"
        else:
            end = "highest" if context.lower else "lowest"
            errors = f"flags at most {amount(self.errors)} of {counted(self.trials, 'non-event')}"
        if self.one_per_subject:
            errors += " (one for each subject)"
        message = f"It is the {end} threshold that {errors}, the most that the promise allows."
        if self.among_offered:
            message += " This is the nearest threshold given on the safe side of that."
        return message


class PrecisionTests(_Reason, frozen=True, kw_only=True, tag="precision_tests"):
    """A guarantee of precision `tested` so many cuts, of which so many `passed`."""

    tested: int
    passed: int

    def message(self, context: ReasonContext) -> str:
        """How the cut was picked among them."""
        return (
            f"Of {counted(self.tested, 'cut')} fixed without the labels, it catches the most events among "
            f"the {self.passed} that passed a binomial test with Bonferroni's correction."
        )


class BothLimits(_Reason, frozen=True, kw_only=True, tag="band"):
    """The alarms keep a limit on false alarms, and together with any review band they keep one on recall."""

    guaranteed: bool

    def message(self, context: ReasonContext) -> str:
        """Which threshold keeps which limit."""
        band = context.rule
        assert isinstance(band, Band)
        closing = (
            "Each limit has half of the allowed risk." if self.guaranteed else _caution(band.recall, context)
        )
        if context.review_printed is None:
            return f"One threshold meets both limits, so nothing needs review. {closing}"
        start = onset(context.lower)
        return (
            f"Alarms {start} {context.printed} keep {limit_text(band.fpr)}, and review {start} "
            f"{context.review_printed} gives {limit_text(band.recall)}. {closing}"
        )


class AlarmsInTable(_Reason, frozen=True, kw_only=True, tag="alarms_in_table"):
    """A limit on alarms was applied to all the `rows` of a model's table, which raise so many `alarms`."""

    rows: float
    alarms: float

    def message(self, context: ReasonContext) -> str:
        """What share of the table the limit is, and how near the threshold comes to it."""
        return (
            f"{_budget_text(context.rule, self.rows)}. {context.printed} has the most alarms within it: "
            f"{counted(self.alarms, 'alarm')} when the model scores those rows."
        )


class AlarmsAsShare(_Reason, frozen=True, kw_only=True, tag="alarms_as_share"):
    """A limit on the alarms in a model's table of so many `rows` became a `bound` on those in other rows."""

    rows: float
    bound: float
    best: BestCandidate

    def message(self, context: ReasonContext) -> str:
        """What share of the table the limit is, and the best threshold within that share."""
        best = self.best.message(replace(context, rule=Limit("alarms", self.bound)))
        return f"{_budget_text(context.rule, self.rows)}, and that share is applied to these rows. {best}"

    def reprinted(self, reprint: Reprint) -> Self:
        """With any rival's threshold reprinted."""
        return replace(self, best=self.best.reprinted(reprint))


class SavedReason(_Reason, frozen=True, kw_only=True, tag="text"):
    """A reason from a model file of format 1, which kept the sentences and not the facts."""

    text: str

    def message(self, context: ReasonContext) -> str:
        """The sentences as they were saved."""
        return self.text


Reason = (
    GivenThreshold
    | BestCandidate
    | OrderStatistic
    | PrecisionTests
    | BothLimits
    | AlarmsInTable
    | AlarmsAsShare
    | SavedReason
)


class Promise(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="promise", tag="limits"
):
    """With this `confidence`, the `limits` hold on new data. The other fields settle what it assumes.

    known_held_out: whether the rows are a model's own split. Of other rows, that has to be assumed.
    grouping: the name of a mixed model's groups.
    new_group_share: the share of the rows that chose whose group the fit never saw.
    """

    confidence: float
    limits: tuple[Limit, ...]
    by_subject: bool = False
    by_time: bool = False
    known_held_out: bool = False
    grouping: str | None = None
    new_group_share: float | None = None

    def message(self, counts: Counts | None, reviewed: float) -> str:
        """What is promised, on what assumption, and what it costs on the rows with these `counts`."""
        claim = " and ".join(self._claim(limit) for limit in self.limits)
        promise = (
            f"With {stated(self.confidence)} confidence, {claim} on new data{self._groups()}, "
            f"assuming that {self._assumption()}"
        )
        if counts is None:
            return f"{promise}."
        return f"{promise}; the cost here is {self._cost(counts, reviewed)}."

    def _claim(self, limit: Limit) -> str:
        bound = stated(limit.bound)
        if limit.measure == "fpr":
            return f"at most {bound} of non-events raise a false alarm"
        if limit.measure == "precision":
            return f"at least {bound} of alarms are real events"
        if len(self.limits) > 1:
            return f"at least {bound} of events get an alarm or a review"
        return f"at least {bound} of events are caught"

    def _groups(self) -> str:
        """A mixed model scores a known group with its effect and a new one without, so the two differ."""
        share = self.new_group_share
        if share is None:
            return ""
        groups = "groups" if self.grouping is None else f"groups of {self.grouping}"
        if share == 1:
            return f" from new {groups} (not those that the model knows)"
        if share == 0:
            return f" from the known {groups} (not from new ones)"
        return f" from this mix of new and known {groups} ({percent(share)} of rows in new ones)"

    def _assumption(self) -> str:
        assumption = "new rows are independent draws from the same population as these"
        if self.by_subject:
            assumption = (
                "new subjects come from the same population as these, and each subject counts equally"
            )
        if self.by_time:
            assumption += ", with no drift over time"
        if not self.known_held_out:
            assumption += ", and that none of these rows helped to fit the model"
        return assumption

    def _cost(self, counts: Counts, reviewed: float) -> str:
        if len(self.limits) > 1:
            return f"{counted(reviewed, 'row')} to review ({percent(reviewed / counts.total)})"
        if self.limits[0].measure == "recall":
            return f"{counted(counts.fp, 'false alarm')} ({percent(counts.fp / counts.others)} of non-events)"
        return f"{counted(counts.fn, 'miss', 'misses')} ({percent(counts.fn / counts.events)} of events)"


class SavedPromise(
    Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, tag_field="promise", tag="text"
):
    """A guarantee from a model file of format 1, which kept the sentence and not the facts."""

    text: str

    def message(self, counts: Counts | None, reviewed: float) -> str:
        """The sentence as it was saved."""
        return self.text


def onset(lower: bool) -> str:
    """The word before the threshold at which alarms start."""
    return "up to" if lower else "from"


def limit_text(limit: Limit) -> str:
    """A limit as a phrase, such as "a recall of at least 90%"."""
    if limit.measure == "alarms":
        return f"at most {counted(limit.bound, 'alarm')}"
    if limit.measure == "alarm_rate":
        return f"alarms on at most {stated(limit.bound)} of rows"
    side = "at least" if limit.is_floor else "at most"
    return f"a {MEASURES[limit.measure].title} of {side} {stated(limit.bound)}"


def _caution(rule: Rule, context: ReasonContext) -> str | None:
    """For a rule that might be taken for a promise about new data."""
    if context.is_survey and (
        isinstance(rule, Fewest) or (isinstance(rule, Limit) and rule.can_be_guaranteed)
    ):
        return "That holds on these rows only: for new data, go by the intervals on held-out rows."
    confidence = option("confidence", 0.95)
    if isinstance(rule, Fewest):
        _, errors = _ERRORS[rule.cell]
        limit = "recall >= 0.95" if rule.cell == "fn" else "fpr <= 0.05"
        return (
            f"Having few {errors} here, or none, promises nothing about new data: for a promise, use "
            f'"{limit}" with {confidence}.'
        )
    if isinstance(rule, Limit) and rule.can_be_guaranteed:
        return f"That holds on these rows only: for a promise about new data, add {confidence}."
    return None


def _budget_text(limit: Rule, rows: float) -> str:
    assert isinstance(limit, Limit)
    part = "more than all" if limit.bound > rows else percent(limit.bound / rows)
    return (
        f"The limit of {counted(limit.bound, 'alarm')} is {part} of the {counted(rows, 'row')} "
        "that the model was given"
    )


def _total_text(total: float) -> str:
    """Two decimals at most, unless the amounts are so small that those would hide it."""
    if abs(total) >= 1:
        return f"{round(total, 2):,.12g}"
    return f"{total:.3g}"


def _more(count: float, singular: str, plural: str) -> str:
    if count == 1:
        return f"one more {singular}"
    return f"{amount(count)} more {plural}"
