"""A batch's rates of alarms and errors, beside those that the model's own rows led one to expect."""

import numpy as np
import polars as pl
from msgspec import Struct

from oddsmith.base.arrays import Flags, Floats
from oddsmith.base.logistic import logit_of
from oddsmith.columns.levels import value_name
from oddsmith.decision.measures import divide
from oddsmith.decision.rules.choice import ALARM, REVIEW, Choice
from oddsmith.model.fitted import FittedModel
from oddsmith.model.monitoring.drift import LEAST_RISE, two_shares_p

# A change in a rate matters if its odds change by this factor: from 10% to 12%, say.
_LEAST_ODDS_RATIO = 1.25
# With fewer rows of the rarest class than this for each parameter, fitted rows score unlike new ones.
_ROWS_A_PARAMETER = 5

# A count, and the count that it is a share of.
Fraction = tuple[Floats, Floats]


class Rate(Struct, frozen=True):
    """A share in some batches, each with a place in every array.

    Attributes:
        sizes: How many independent rows the `totals` are worth.
        expected: NaN if it isn't known. It is worth `expected_size` rows.
        worse: 1 if only a rise is a finding, -1 if only a fall, and 0 for either.
        least_change: One that is smaller doesn't matter, whatever it does to the odds.
    """

    name: str
    counts: Floats
    totals: Floats
    sizes: Floats
    expected: Floats
    expected_size: float
    worse: int = 0
    least_change: float = 0

    @property
    def rates(self) -> Floats:
        """NaN where there are no rows."""
        return np.asarray(divide(self.counts, self.totals))

    @property
    def p_value(self) -> Floats:
        """Of the difference from the expected rate, allowing for the uncertainty of both."""
        p_values = two_shares_p(self.expected, self.expected_size, self.rates, self.sizes)
        return np.where(np.isnan(self.rates + self.expected), np.nan, p_values)

    def is_found(self, alpha: float) -> Flags:
        """Whether each batch's change is beyond chance, large enough to matter, and for the worse."""
        with np.errstate(invalid="ignore"):
            change = logit_of(self.rates) - logit_of(self.expected)
        matters = (self.worse * change if self.worse else np.abs(change)) >= np.log(_LEAST_ODDS_RATIO)
        matters &= np.abs(self.rates - self.expected) >= self.least_change
        return np.asarray(matters & (self.p_value < alpha))


def decision_fractions(confusion: Floats, model: FittedModel) -> dict[str, Fraction]:
    """The shares that need no labels, from the `confusion` of a `Tally`."""
    by_decision = confusion.sum(axis=-2)
    scored = by_decision[..., :-1].sum(axis=-1)
    decisions = model.policy.decisions
    if model.event is None:
        names = {place: f"decided {value_name(each)}" for place, each in enumerate(decisions)}
    else:
        names = {ALARM: "alarm_rate"} | ({REVIEW: "review_rate"} if len(decisions) > REVIEW else {})
    fractions = {name: (by_decision[..., place], scored) for place, name in names.items()}
    return fractions | {"unscored": (by_decision[..., -1], by_decision.sum(axis=-1))}


def error_fractions(confusion: Floats, model: FittedModel) -> dict[str, Fraction]:
    """The shares that need labels, among the rows that were scored."""
    counts = confusion[..., :-1, :-1]
    if model.event is None:
        return {"accuracy": (np.trace(counts, axis1=-2, axis2=-1), counts.sum(axis=(-2, -1)))}
    false_alarms = counts[..., 0, ALARM]
    caught = counts[..., 1, ALARM]
    return {
        "recall": (caught, counts[..., 1, :].sum(axis=-1)),
        "fpr": (false_alarms, counts[..., 0, :].sum(axis=-1)),
        "precision": (caught, caught + false_alarms),
    }


class Expectation(Struct, frozen=True):
    """The counts of the rows that best show what new ones should give.

    Attributes:
        confusion: As a batch's. It is NaN if no such rows are known.
        source: Those rows, in words.
        is_held_out: Whether they were scored by a fit that hadn't seen them.
    """

    confusion: Floats
    source: str
    is_held_out: bool

    @classmethod
    def of(cls, model: FittedModel) -> "Expectation":
        """Rows that were given to `decide` come first, then held-out rows, and last the fitted ones."""
        choice = model.choice
        table = model.results.confusion_under(model.policy)
        part = model.parts[-1]
        has_split = table is not None and part != "train"
        if choice and choice.rows and not choice.rows.fitted and not (has_split and choice.rows.split):
            return cls(_restated(_of_choice(choice), choice), str(choice.rows), is_held_out=True)
        shape = (len(model.labels), len(model.policy.decisions))
        confusion = np.full((shape[0] + 1, shape[1] + 1), np.nan)
        if table is not None and (part != "train" or not scores_unlike_new_rows(model)):
            confusion[:] = 0
            confusion[:-1, :-1] = table.filter(split=part)["count"].to_numpy().reshape(shape)
            confusion[-1, -1] = model.measures().filter(split=part)["unscored"].item()
        source = "the fitted rows" if part == "train" else f"the {part} rows"
        return cls(_restated(confusion, choice), source, is_held_out=part != "train")


def unscored_in_training(model: FittedModel) -> Fraction:
    """The rows of every split that couldn't be scored as new rows, and all of them."""
    unscored, scored = model.measures().select(pl.col("unscored", "n").sum()).row(0)
    # Only training rows are imputed.
    imputed = 0 if model.imputation is None else model.imputation.rows
    return np.array(float(unscored + imputed)), np.array(float(unscored + scored))


def least_rise_in_unscored(model: FittedModel) -> float:
    """Even with no drift, new rows have levels that training missed: about one row's share for each level."""
    levels = sum(len(factor.levels) for factor in model.equations.encoding.factors if not factor.shrunk)
    return LEAST_RISE + levels / float(model.measures()["n"][0])


def scores_unlike_new_rows(model: FittedModel) -> bool:
    """Whether the fitted rows score unlike new ones, since the fit is too close to them or imputed them."""
    if model.is_mixed or model.imputation is not None:
        return True
    table = model.results.confusion_under(model.policy)
    if table is None:
        return True
    rarest = (
        table.filter(split="train").group_by("actual").agg(pl.col("count").sum())["count"].to_numpy().min()
    )
    parameters = model.whole_model()["df"][0] or np.count_nonzero(model.equations.coefficients)
    return bool(rarest < _ROWS_A_PARAMETER * parameters)


def _of_choice(choice: Choice) -> Floats:
    has_review = choice.review_cut is not None
    confusion = np.zeros((3, 4 if has_review else 3))
    confusion[:2, :2] = [[choice.tn, choice.fp], [choice.fn, choice.tp]]
    if has_review:
        confusion[:2, REVIEW] = [choice.review_others, choice.review_events]
        confusion[:2, 0] -= confusion[:2, REVIEW]
    return confusion


def _restated(confusion: Floats, choice: Choice | None) -> Floats:
    """For the share of events that the threshold was chosen for. Neither class gains weight."""
    if choice is None or choice.prevalence is None:
        return confusion
    factors = divide(np.array([1 - choice.prevalence, choice.prevalence]), confusion[:2].sum(axis=1))
    return np.asarray(confusion * np.append(factors / factors.max(), 0)[:, None])
