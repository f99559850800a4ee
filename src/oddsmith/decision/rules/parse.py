"""Reads a rule's text, which is the same in Python and on the command line."""

import re
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

from msgspec import Struct

from oddsmith.base.arguments import finite_number
from oddsmith.base.errors import RuleError
from oddsmith.base.records import replace
from oddsmith.decision.measures import MEASURES, Counts

FORMS = """A rule is one of:
  0.31                          a threshold (or: logit -0.8)
  0.6, review 0.2               a threshold, and the one from which rows go to review
  min fn, min fp                the fewest misses, or false alarms
  max f1, max youden, max mcc, max accuracy, max balanced_accuracy
  recall >= 0.9, fpr <= 0.01, precision >= 0.8, alarms <= 100
  cost fn=10 fp=1               also tp= and tn=, a column (fn=0.6*Amount), or gain for cost
  "recall >= 0.95, fpr <= 0.05" both at once, with a review band between two thresholds"""

_LONGEST = 1_000
_NUMBER = r"[-+]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,3})?"
_NAME = r"`[^`]+`|[^\W\d][\w.]*"
# Such as fn=10, fn=Amount, fn=-Amount or fn=0.6*Amount.
_CELL = rf"[\s,]*(tp|fp|fn|tn)\s*=\s*(?:(?:({_NUMBER})\s*\*\s*|(-))?({_NAME})|({_NUMBER}))(?=[\s,]|$)"
_MAXIMISED = ("f1", "youden", "mcc", "accuracy", "balanced_accuracy")
_SYNONYMS = {"sensitivity": "recall", "tpr": "recall", "ppv": "precision"}
_SIGNS = {"recall": ">=", "precision": ">=", "specificity": ">=", "fpr": "<=", "alarms": "<="}


class Fixed(Struct, frozen=True):
    """A threshold that is given, perhaps with a review band."""

    number: float
    is_logit: bool = False
    review: "Fixed | None" = None  # Where a review band starts.


class Fewest(Struct, frozen=True):
    """The fewest misses, or the fewest false alarms."""

    cell: Literal["fn", "fp"]


class Highest(Struct, frozen=True):
    """The highest value of a measure."""

    measure: str


class Limit(Struct, frozen=True):
    """A bound on one kind of error, within which the other kind is made as rare as it can be."""

    measure: str  # recall, fpr, precision, alarm_rate, or alarms for a count.
    bound: float

    @property
    def is_floor(self) -> bool:
        """Whether the measure must be at least the bound, and not at most."""
        return self.measure in MEASURES and MEASURES[self.measure].better == "higher"

    @property
    def can_be_guaranteed(self) -> bool:
        """Whether a confidence can make it a promise about new data."""
        return self.measure in ("recall", "fpr", "precision")


class Band(Struct, frozen=True):
    """Two limits at once, with review between the thresholds that keep them."""

    recall: Limit
    fpr: Limit


class Price(Struct, frozen=True, eq=False):
    """What one row in a cell costs: `factor`, times its value in `column` (a name or an array) if given."""

    factor: float = 0.0
    column: Any = None


class Costs(Struct, frozen=True):
    """The lowest total cost."""

    prices: Counts  # A Price for each cell; gains are negative.
    as_gain: bool = False

    @property
    def per_row(self) -> bool:
        """Whether any price differs from row to row."""
        return any(price.column is not None for price in self.prices)


Rule = Fixed | Fewest | Highest | Limit | Band | Costs


def limits_of(rule: Rule) -> tuple[Limit, ...]:
    """The limits that a rule sets: one, the two of a band, or none."""
    if isinstance(rule, Band):
        return (rule.recall, rule.fpr)
    return (rule,) if isinstance(rule, Limit) else ()


def read_rule(rule: object) -> Rule:
    """A rule from its text, or from a number, which is a threshold."""
    if not isinstance(rule, str):
        try:
            return Fixed(finite_number(rule, "The rule"))
        except RuleError:
            raise _unreadable(rule) from None
    text = rule.strip().replace("≥", ">=").replace("≤", "<=")
    if len(text) > _LONGEST:
        raise _unreadable(rule)
    if match := re.fullmatch(r"(cost|gain)\s(.*)", text, re.IGNORECASE | re.DOTALL):
        return _costs(match[2], match[1].lower() == "gain", rule)
    text = " ".join(text.lower().split())
    alarm_text, has_review, review_text = text.partition(", review ")
    if (alarm := _fixed(alarm_text)) is not None:
        review = _fixed(review_text)
        if has_review and review is None:
            raise _unreadable(rule)
        return replace(alarm, review=review)
    if text in ("min fn", "min fp"):
        return Fewest("fn" if text == "min fn" else "fp")
    if text.startswith("max ") and (measure := text[4:].replace(" ", "_")) in _MAXIMISED:
        return Highest(measure)
    return _limits(text, rule)


def _limits(text: str, rule: str) -> Limit | Band:
    limits = [_limit(part, rule) for part in re.split(r",| and ", text)]
    if len(limits) == 1:
        return limits[0]
    by_measure = {limit.measure: limit for limit in limits}
    if len(limits) != 2 or set(by_measure) != {"recall", "fpr"}:
        raise _unreadable(rule, "Only a recall limit and an fpr limit go together. ")
    return Band(by_measure["recall"], by_measure["fpr"])


def _fixed(text: str) -> Fixed | None:
    """A rating's number may be followed by its name in brackets, as it is printed."""
    if match := re.fullmatch(rf"logit ?=? ?({_NUMBER})", text):
        return Fixed(float(match[1]), is_logit=True)
    if match := re.fullmatch(rf"({_NUMBER} ?%?)|({_NUMBER}) \(.*\)", text):
        return Fixed(float(_quantity(match[1] or match[2])))
    return None


def _unreadable(rule: object, why: str = "") -> RuleError:
    return RuleError(f"Can't read the rule {rule!r:.100}. {why}{FORMS}")


def _quantity(text: str) -> Decimal:
    """In decimals, so that 90% is the same number as 0.9."""
    if text.endswith("%"):
        return Decimal(text.rstrip(" %")).scaleb(-2)
    return Decimal(text)


def _limit(text: str, rule: str) -> Limit:
    match = re.fullmatch(rf"([a-z]+) ?([<>]=?|==?) ?({_NUMBER} ?%?)", text.strip())
    if not match:
        raise _unreadable(rule)
    name, sign, quantity = match.groups()
    measure = _SYNONYMS.get(name, name)
    if measure not in _SIGNS:
        raise _unreadable(rule)
    if sign != _SIGNS[measure]:
        raise _unreadable(rule, f"A limit on {name} is written with {_SIGNS[measure]}. ")
    bound = _quantity(quantity)
    if measure == "alarms" and not quantity.endswith("%"):
        if bound < 0 or 0 < bound < 1:
            raise RuleError(f"The limit on alarms is {bound}. Give a number of rows, or a share such as 5%.")
        return Limit("alarms", float(bound))
    if not 0 <= bound <= 1:
        raise RuleError(f"The limit on {name} is {quantity}. Give a share from 0 to 1, such as 0.9 or 90%.")
    if measure == "specificity":
        return Limit("fpr", float(1 - bound))
    if measure == "alarms":
        return Limit("alarm_rate", float(bound))
    return Limit(measure, float(bound))


def _amount(value: object, cell: str) -> float:
    amount = finite_number(value, f"The amount for {cell}")
    if abs(amount) > 1e100:
        raise RuleError(f"The amount for {cell} is {amount:g}, and the most is 1e100. Use a larger unit.")
    return amount


def _costs(text: str, as_gain: bool, rule: str) -> Costs:
    prices: dict[str, Price] = {}
    while text.strip():
        match = re.match(_CELL, text, re.IGNORECASE)
        if not match:
            raise _unreadable(rule)
        cell, factor, minus, column, number = match.groups()
        if cell.lower() in prices:
            raise RuleError(f"The rule {rule!r:.100} gives {cell} twice. Give each cell once.")
        amount = _amount(float(number or factor or 1), cell)
        if minus:
            amount = -amount
        if as_gain:
            amount = -amount
        prices[cell.lower()] = Price(amount, column and column.strip("`"))
        text = text[match.end() :]
    return Costs(Counts(*(prices.get(cell, Price()) for cell in Counts._fields)), as_gain)


def read_costs(rule: str | None, cells: dict[str, Any]) -> Costs:
    """Costs from a rule's text, or from a number, a column's name or an array for each of some cells."""
    if rule is not None and not cells and isinstance(costs := read_rule(rule), Costs):
        return costs
    if rule is not None or not cells or not cells.keys() <= set(Counts._fields):
        raise RuleError('Give costs either as text, "cost fn=10 fp=1", or as any of tp=, fp=, fn= and tn=.')

    def price(cell: str) -> Price:
        given = cells.get(cell, 0)
        if isinstance(given, Real | Decimal):
            return Price(_amount(given, cell))
        return Price(1.0, given)

    return Costs(Counts(*map(price, Counts._fields)))
