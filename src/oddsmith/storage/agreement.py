"""That what a model file shows is what it does.

A file says some things twice: once for people, and once for the arithmetic. Its checksum refuses any edit,
and these checks refuse a file without one in which the two have come apart. Version 0.2.1 opened such a file,
and could save it again with a new checksum, so every file's threshold is checked against its cut.
"""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

import numpy as np

from oddsmith.base.logistic import sigmoid
from oddsmith.columns.levels import value_name
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Band, Fixed, Limit, read_rule
from oddsmith.decision.thresholds import LARGEST
from oddsmith.formula.expressions import Call, Chain, Constant, Expression, columns_in
from oddsmith.formula.terms.variables import Factor, Number
from oddsmith.model.results import SavedResults

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel

# A threshold is printed to four digits or more, and its cut lies a hair below its logit.
_PRINTED = 1.1e-3
_HAIR = 1e-6
_WIDEST_BIN = 1e-3
_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")
_NUMBER = re.compile(r"(?=((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?))")

# From a logit to the probability that a threshold is stated as.
Scale = Callable[[float], float]


class ContradictionError(ValueError):
    """Its message names two fields that disagree."""


def _agree(holds: object, first: str, second: str) -> None:
    if not holds:
        raise ContradictionError(f"{first} doesn't agree with {second}")


def check_agreement(model: "FittedModel", recalibration: Recalibration | None) -> None:
    """Its thresholds are stated as probabilities after this `recalibration`."""
    scale = sigmoid if recalibration is None else recalibration.probabilities
    _check_method(model)
    _check_variables(model)
    if model.choice is not None:
        names = [(str(label), value_name(label)) for label in model.labels]
        _agree(all(map(tuple.__contains__, names, model.choice.labels)), '"labels"', 'those in "choice"')
        _check_choice(model.choice, lambda logit: float(scale(np.array(logit))))
    elif model.costs is None and model.recalibration is None and isinstance(model.source, SavedResults):
        _check_usual_decisions(model.source)


def check_shown_threshold(model: "FittedModel") -> None:
    """Only what no file that was never edited can fail, whichever scale its version stated thresholds on."""
    choice = model.choice
    if choice is None or choice.threshold_logit is None or abs(choice.threshold_logit) == LARGEST:
        return
    scales = [sigmoid] if model.recalibration is None else [sigmoid, model.recalibration.probabilities]
    meant = [float(scale(np.array(choice.threshold_logit))) for scale in scales]
    _agree(_are_close(choice.threshold_logit, choice.cut), '"threshold_logit"', '"cut"')
    _agree(any(_are_close(choice.threshold, each) for each in meant), '"threshold"', '"cut"')


def _check_method(model: "FittedModel") -> None:
    equations, penalty = model.equations, model.penalty
    _agree(penalty is None or penalty.method == model.method, '"method"', '"penalty"')
    _agree(penalty is None or equations.covariance is None, '"penalty"', '"covariance"')
    _agree(model.method == "firth" or not equations.correction, '"method"', '"intercept_correction"')
    if (mending := model.recalibration) is not None:
        is_line = not mending.knots and not mending.heights
        is_steps = (mending.intercept, mending.slope) == (0, 1)
        _agree(
            is_line if mending.method == "logistic" else is_steps, "the recalibration's method", "its numbers"
        )


def _check_variables(model: "FittedModel") -> None:
    setup = model.setup
    formula = None if _DOT.search(setup.formula) else _letters(setup.formula)
    for variable in model.equations.encoding.variables:
        name = f"the variable {variable.name:.60}"
        if isinstance(variable, Number):
            _agree(_is_named_for(variable.name, variable.expression), name, 'its "expression"')
            _agree(variable.filled == (setup.missing == "indicator"), '"missing"', name)
        if isinstance(variable, Number | Factor):
            _agree(formula is None or _letters(variable.name) in formula, '"formula"', name)


def _letters(text: str) -> str:
    """What is left of a name however it was typed."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _is_named_for(name: str, expression: Expression) -> bool:
    """A name such as I(age > 65) holds the columns, functions and constants of its expression."""
    words = [column.name for column in columns_in(expression)]
    numbers = {0.0, *map(float, _NUMBER.findall(name))}
    for part in _parts(expression):
        if isinstance(part, Call):
            words.append(part.function)
        elif (isinstance(part, Constant) and part.value not in numbers) or (
            isinstance(part, Chain) and not all(operator in name for operator, _ in part.rest)
        ):
            return False
    letters = _letters(name)
    return all(_letters(word) in letters for word in words)


def _parts(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        yield from _parts(expression.argument)
    elif isinstance(expression, Chain):
        for operand in (expression.first, *(operand for _, operand in expression.rest)):
            yield from _parts(operand)


def _check_choice(choice: Choice, scale: Scale) -> None:
    _check_threshold(choice, "", scale)
    if choice.review_cut is not None:
        _check_threshold(choice, "review_", scale)
    _check_range(choice, scale)
    rule = read_rule(choice.rule)
    if isinstance(rule, Fixed):
        _check_given(choice, rule)
    limits = [rule.recall, rule.fpr] if isinstance(rule, Band) else [rule] if isinstance(rule, Limit) else []
    for limit in limits:
        _check_limit(choice, limit)
    _check_guarantee(choice, limits)


def _check_threshold(choice: Choice, prefix: str, scale: Scale) -> None:
    """Decisions go by the cut, and the other three are that cut as people read it."""
    fields = ("threshold", "threshold_logit", "cut", "printed")
    shown, logit, cut, printed = (getattr(choice, prefix + field) for field in fields)
    named = {field: f'"{prefix}{field}"' for field in fields}
    _agree(logit is not None and _are_close(logit, cut), named["threshold_logit"], named["cut"])
    # A threshold beyond every probability that a recalibration gives has no logit of its own.
    is_beyond = abs(logit) == LARGEST and (shown - scale(logit)) * logit >= 0
    _agree(is_beyond or math.isclose(shown, scale(logit), rel_tol=_HAIR), named["threshold"], named["cut"])
    typed = read_rule(printed)
    _agree(
        isinstance(typed, Fixed) and _states(typed, shown, logit, _PRINTED), named["printed"], named["cut"]
    )


def _are_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_HAIR, abs_tol=_HAIR)


def _states(rule: Fixed, shown: float, logit: float, share: float) -> bool:
    return math.isclose(rule.number, logit if rule.is_logit else shown, rel_tol=share)


def _check_range(choice: Choice, scale: Scale) -> None:
    """The counts and the guarantee hold only for the thresholds that decide the same rows alike."""
    if choice.same_range_logit is None:
        return
    above, up_to = choice.same_range_logit
    _agree(above is None or above < choice.cut + _HAIR, '"cut"', '"same_range_logit"')
    _agree(up_to is None or choice.cut - _HAIR <= up_to, '"cut"', '"same_range_logit"')
    for shown, logit in zip(choice.same_range or (None, None), (above, up_to), strict=True):
        alike = shown is logit if shown is None or logit is None else _are_close(shown, scale(logit))
        _agree(alike, '"same_range"', '"same_range_logit"')


def _check_given(choice: Choice, rule: Fixed) -> None:
    """A rule that is a number is the threshold, unless binned scores moved that to the edge of a bin."""
    logit = choice.threshold_logit or 0.0
    is_at_edge = choice.same_range_logit is not None and choice.same_range_logit[1] == logit

    def is_kept(given: Fixed, shown: float, logit: float) -> bool:
        probability = float(sigmoid(given.number)) if given.is_logit else given.number
        return _states(given, shown, logit, _HAIR) or (is_at_edge and 0 < probability - shown <= _WIDEST_BIN)

    _agree(is_kept(rule, choice.threshold, logit), '"rule"', '"cut"')
    band = choice.threshold, logit
    if choice.review_threshold is not None and choice.review_threshold_logit is not None:
        band = choice.review_threshold, choice.review_threshold_logit
    _agree(is_kept(rule.review or rule, *band), '"rule"', '"review_cut"')


def _check_limit(choice: Choice, limit: Limit) -> None:
    """The rows that chose a threshold meet its rule, and a guarantee asks still more of them."""
    if (counts := choice.counts) is None or (choice.confidence or 1) < 0.8:
        return
    if limit.measure == "recall":
        found = counts.tp + (choice.review_events or 0)
        _agree(found >= (limit.bound - _HAIR) * (counts.tp + counts.fn), '"rule"', "its counts")
    elif limit.measure == "fpr":
        _agree(counts.fp <= (limit.bound + _HAIR) * (counts.fp + counts.tn), '"rule"', "its counts")
    elif limit.measure == "precision" and choice.prevalence is None:
        _agree(counts.tp >= (limit.bound - _HAIR) * (counts.tp + counts.fp), '"rule"', "its counts")


def _check_guarantee(choice: Choice, limits: list[Limit]) -> None:
    _agree((choice.confidence is None) == (choice.guarantee is None), '"confidence"', '"guarantee"')
    if choice.confidence is not None and choice.guarantee is not None:
        stated = [float(number) / 100 for number in re.findall(r"([0-9]+(?:\.[0-9]+)?)%", choice.guarantee)]
        for name, shares in (("confidence", [choice.confidence]), ("rule", [each.bound for each in limits])):
            for share in shares:
                _agree(any(abs(share - each) < 1e-4 for each in stated), f'"{name}"', '"guarantee"')


def _check_usual_decisions(record: SavedResults) -> None:
    """With no rule, each row gets its likeliest label, so the mistakes are the misclassified rows."""
    if record.confusion is None:
        return
    measures = record.measures
    for split, count, share in zip(
        measures["split"], measures["n"], measures["misclassification"], strict=True
    ):
        cells = record.confusion.iter_rows()
        mistakes = sum(size for part, actual, decided, size in cells if part == split and actual != decided)
        _agree(_are_close(mistakes, count * (share or 0)), '"confusion"', "having no rule")
