"""Checks that a model file does what it shows.

A file says some things twice: once for people, and once for the arithmetic. Its checksum refuses any edit.
These checks refuse a file without a checksum in which the two no longer agree.
"""

import math
import re
import unicodedata
from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from oddsmith.base.logistic import sigmoid
from oddsmith.columns.levels import value_name
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.parse import Fixed, Limit, limits_of, read_rule
from oddsmith.decision.rules.reasons import SavedPromise
from oddsmith.decision.thresholds import LARGEST
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.estimators.firth import Firth
from oddsmith.formula.expressions import Call, Chain, Constant, Expression, columns_in
from oddsmith.formula.terms.number import Number
from oddsmith.model.fitted import FittedModel
from oddsmith.storage import format_1
from oddsmith.storage.checks import can_be_worded

# A threshold is printed to four digits or more.
_PRINTED_TOLERANCE = 1.1e-3
# A cut lies just below its threshold's log-odds.
_TOLERANCE = 1e-6
# How far binned scores can move a given threshold, as a probability.
_WIDEST_BIN = 1e-3
# With less confidence than this, a guarantee may ask less of the rows than the rule itself does.
_LEAST_STRICT_CONFIDENCE = 0.8

_DOT = re.compile(r"(?<![\w.])\.(?![\w.])")
_NUMBER = re.compile(r"(?=((?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?))")


class ContradictionError(ValueError):
    """Two fields of a model file disagree. The message names them."""


class _StatedThreshold(Struct, frozen=True):
    """A threshold in its four forms. Decisions go by the `cut`. `prefix` starts the names of its fields."""

    prefix: str
    probability: float
    log_odds: float
    cut: float
    printed: str

    def field(self, name: str) -> str:
        """A field's name as the file has it, in quotes."""
        return f'"{self.prefix}{name}"'

    def is_stated_by(self, rule: Fixed, tolerance: float) -> bool:
        """Whether a typed threshold is this one, within a relative tolerance."""
        own = self.log_odds if rule.is_logit else self.probability
        return math.isclose(rule.number, own, rel_tol=tolerance)


def _alarm_threshold(choice: Choice) -> _StatedThreshold:
    assert choice.threshold_logit is not None, "check_model requires it"
    return _StatedThreshold("", choice.threshold, choice.threshold_logit, choice.cut, choice.printed)


def _review_threshold(choice: Choice) -> _StatedThreshold | None:
    if choice.review_threshold is None or choice.review_threshold_logit is None or choice.review_cut is None:
        return None
    return _StatedThreshold(
        "review_",
        choice.review_threshold,
        choice.review_threshold_logit,
        choice.review_cut,
        str(choice.review_printed),
    )


def check_shown_threshold(model: FittedModel) -> None:
    """Check that the threshold is the cut.

    Every file gets this check, because release 0.2.1 could save an edited file with a new checksum.
    """
    if model.choice is None:
        return
    alarm = _alarm_threshold(model.choice)
    if abs(alarm.log_odds) == LARGEST:
        return
    _agree(_are_close(alarm.log_odds, alarm.cut), '"threshold_logit"', '"cut"')
    expected = _probability(alarm.log_odds, model.recalibration)
    _agree(_are_close(alarm.probability, expected), '"threshold"', '"cut"')


def check_agreement(model: FittedModel) -> None:
    """Check everything that the model's file says twice."""
    _check_estimator(model)
    _check_variables(model)
    # Marginal effects are kept in place of odds ratios, and only then.
    keeps_them = not model.link.is_logit and model.abilities.has(Ability.PROBABILITY_CURVE)
    _agree(keeps_them == (model.results.marginal_effects is not None), '"link"', '"marginal_effects"')
    _check_variances(model)
    if model.recalibration is not None:
        _check_recalibration(model.recalibration)
    if model.choice is not None:
        for label, name in zip(model.labels, model.choice.labels, strict=True):
            _agree(name in (str(label), value_name(label)), '"labels"', 'those in "choice"')
        _check_choice(model.choice, model.recalibration)
    elif model.costs is None and model.recalibration is None:
        _check_default_decisions(model)


def _agree(condition: object, first: str, second: str) -> None:
    if not condition:
        raise ContradictionError(f"{first} doesn't agree with {second}")


def _are_close(first: float, second: float) -> bool:
    return math.isclose(first, second, rel_tol=_TOLERANCE, abs_tol=_TOLERANCE)


def _probability(log_odds: float, recalibration: Recalibration | None) -> float:
    """The probability that the model gives for a score, which is what a threshold is stated as."""
    if recalibration is None:
        return float(sigmoid(np.array(log_odds)))
    return float(recalibration.probabilities(np.array(log_odds)))


def _check_estimator(model: FittedModel) -> None:
    if model.penalty is not None:
        _agree(model.penalty.method == model.method, '"method"', '"penalty"')
    if not model.abilities.has(Ability.STANDARD_ERRORS):
        _agree(model.equations.covariance is None, '"estimator"', '"covariance"')
    is_firth = isinstance(ESTIMATORS[model.method], Firth)
    _agree(is_firth or not model.equations.correction, '"method"', '"intercept_correction"')


def _check_variances(model: FittedModel) -> None:
    """The table shows standard deviations, and new groups are scored by the covariance."""
    random = model.equations.random
    if random is None:
        return
    used = np.sqrt(np.concatenate([each.covariance.diagonal() for each in random.terms]))
    shown = [each.estimate for each in model.results.variances if each.kind == "std_dev"]
    _agree(all(map(_are_close, shown, used)), '"variances"', '"random_effects"')


def _check_recalibration(recalibration: Recalibration) -> None:
    if recalibration.method == "logistic":
        has_only_its_own = not recalibration.knots and not recalibration.heights
    else:
        has_only_its_own = recalibration.intercept == 0 and recalibration.slope == 1
    _agree(has_only_its_own, "the recalibration's method", "its numbers")


def _check_variables(model: FittedModel) -> None:
    setup = model.setup
    encoding = model.equations.encoding
    for number in encoding.numbers:
        name = f"the variable {number.name:.60}"
        _agree(_is_named_for(number.name, number.expression), name, 'its "expression"')
        _agree(number.filled == (setup.missing == "indicator"), '"missing"', name)
    # A formula with a dot doesn't name its variables.
    if not _DOT.search(setup.formula):
        formula = _letters(setup.formula)
        grouping_factors = [factor for grouping in encoding.groupings for factor in grouping.factors]
        for variable in (*encoding.numbers, *encoding.factors, *encoding.slope_variables, *grouping_factors):
            # A pair or a date brings curves that the formula doesn't spell out.
            is_curve = isinstance(variable, Number) and variable.is_penalised
            names = variable.source_columns if is_curve else [variable.name]
            is_named = all(_letters(name) in formula for name in names)
            _agree(is_named, '"formula"', f"the variable {variable.name:.60}")


def _letters(text: str) -> str:
    """The letters and digits of a name, which are the same however it was typed."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def _is_named_for(name: str, expression: Expression) -> bool:
    """Whether a name, such as I(age > 65), has its expression's columns, functions, constants and signs."""
    words = [column.name for column in columns_in(expression)]
    numbers = {0.0, *map(float, _NUMBER.findall(name))}
    for part in _subexpressions(expression):
        if isinstance(part, Call):
            words.append(part.function)
        if isinstance(part, Constant) and part.value not in numbers:
            return False
        if isinstance(part, Chain) and not all(operator in name for operator, _ in part.rest):
            return False
    letters = _letters(name)
    return all(_letters(word) in letters for word in words)


def _subexpressions(expression: Expression) -> Iterator[Expression]:
    yield expression
    if isinstance(expression, Call):
        yield from _subexpressions(expression.argument)
    elif isinstance(expression, Chain):
        yield from _subexpressions(expression.first)
        for _, operand in expression.rest:
            yield from _subexpressions(operand)


def _check_choice(choice: Choice, recalibration: Recalibration | None) -> None:
    for threshold in (_alarm_threshold(choice), _review_threshold(choice)):
        if threshold is not None:
            _check_threshold(threshold, recalibration)
    _check_range(choice, recalibration)

    rule = read_rule(choice.rule)
    if isinstance(rule, Fixed):
        _check_given_threshold(choice, rule)
    for limit in limits_of(rule):
        _check_limit(choice, limit)
    _check_guarantee(choice, limits_of(rule))
    _agree(can_be_worded(choice), '"rule"', '"basis"')


def _check_threshold(threshold: _StatedThreshold, recalibration: Recalibration | None) -> None:
    cut = threshold.field("cut")
    _agree(_are_close(threshold.log_odds, threshold.cut), threshold.field("threshold_logit"), cut)

    # A threshold beyond every probability that a recalibration gives has no log-odds of its own.
    expected = _probability(threshold.log_odds, recalibration)
    is_beyond = (
        abs(threshold.log_odds) == LARGEST and (threshold.probability - expected) * threshold.log_odds >= 0
    )
    is_expected = math.isclose(threshold.probability, expected, rel_tol=_TOLERANCE)
    _agree(is_beyond or is_expected, threshold.field("threshold"), cut)

    printed = read_rule(threshold.printed)
    is_printed = isinstance(printed, Fixed) and threshold.is_stated_by(printed, _PRINTED_TOLERANCE)
    _agree(is_printed, threshold.field("printed"), cut)


def _check_range(choice: Choice, recalibration: Recalibration | None) -> None:
    """The counts and the guarantee hold only for the thresholds that decide the same rows alike."""
    if choice.same_range_logit is None:
        return
    above, up_to = choice.same_range_logit
    _agree(above is None or above < choice.cut + _TOLERANCE, '"cut"', '"same_range_logit"')
    _agree(up_to is None or choice.cut - _TOLERANCE <= up_to, '"cut"', '"same_range_logit"')
    for probability, log_odds in zip(choice.same_range or (None, None), (above, up_to), strict=True):
        if probability is None or log_odds is None:
            is_same = probability is log_odds
        else:
            is_same = _are_close(probability, _probability(log_odds, recalibration))
        _agree(is_same, '"same_range"', '"same_range_logit"')


def _check_given_threshold(choice: Choice, rule: Fixed) -> None:
    """A rule that is a number is the threshold, unless binned scores moved that to the edge of a bin."""
    alarm = _alarm_threshold(choice)
    is_at_edge = choice.same_range_logit is not None and choice.same_range_logit[1] == alarm.log_odds

    def follows(given: Fixed, threshold: _StatedThreshold) -> bool:
        if threshold.is_stated_by(given, _TOLERANCE):
            return True
        probability = float(sigmoid(given.number)) if given.is_logit else given.number
        return is_at_edge and 0 < probability - threshold.probability <= _WIDEST_BIN

    _agree(follows(rule, alarm), '"rule"', '"cut"')
    _agree(follows(rule.review or rule, _review_threshold(choice) or alarm), '"rule"', '"review_cut"')


def _check_limit(choice: Choice, limit: Limit) -> None:
    """The rows that chose a threshold meet its rule."""
    counts = choice.counts
    if counts is None or (choice.confidence or 1) < _LEAST_STRICT_CONFIDENCE:
        return
    is_met = True
    if limit.measure == "recall":
        caught = counts.tp + (choice.review_events or 0)
        is_met = caught >= (limit.bound - _TOLERANCE) * (counts.tp + counts.fn)
    elif limit.measure == "fpr":
        is_met = counts.fp <= (limit.bound + _TOLERANCE) * (counts.fp + counts.tn)
    elif limit.measure == "precision" and choice.prevalence is None:
        is_met = counts.tp >= (limit.bound - _TOLERANCE) * (counts.tp + counts.fp)
    _agree(is_met, '"rule"', "its counts")


def _check_guarantee(choice: Choice, limits: tuple[Limit, ...]) -> None:
    promise = choice.promise
    if promise is None or choice.confidence is None:
        _agree(promise is None and choice.confidence is None, '"confidence"', '"promise"')
    elif isinstance(promise, SavedPromise):
        _agree(format_1.states(promise.text, choice.confidence), '"confidence"', "its guarantee")
        _agree(all(format_1.states(promise.text, limit.bound) for limit in limits), '"rule"', "its guarantee")
    else:
        _agree(promise.confidence == choice.confidence, '"confidence"', '"promise"')
        _agree(promise.limits == limits, '"rule"', '"promise"')


def _check_default_decisions(model: FittedModel) -> None:
    """With no rule, each row gets its likeliest label, so the mistakes are the misclassified rows."""
    confusion = model.results.confusion_under(model.policy)
    if confusion is None:
        return
    # An imputed model's training measures are of its completed tables, and not of the rows that it decides.
    for row in model.measures().slice(0 if model.imputation is None else 1).iter_rows(named=True):
        cells = [cell for split, *cell in confusion.iter_rows() if split == row["split"]]
        mistakes = sum(count for actual, predicted, count in cells if actual != predicted)
        # A survey's cells hold weights, while its n counts rows.
        total = sum(count for _, _, count in cells) if model.setup.design.is_survey else row["n"]
        misclassified = total * (row["misclassification"] or 0)
        _agree(_are_close(mistakes, misclassified), '"confusion"', "having no rule")
