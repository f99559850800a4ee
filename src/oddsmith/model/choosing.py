"""What a model brings to a rule that is to choose its threshold: the rows to choose on, and their table."""

import re
from typing import Any

import numpy as np

from oddsmith.base.arguments import share
from oddsmith.base.errors import RuleError
from oddsmith.base.records import replace
from oddsmith.base.words import option
from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.recalibration import Recalibration
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.cost_matrix import is_cost_matrix, read_cost_matrix
from oddsmith.decision.rules.given import fixed_choice
from oddsmith.decision.sample import Budget
from oddsmith.formula.bins.points import PointScale
from oddsmith.inference.equations import Equations
from oddsmith.model.scoring import score_whole_table
from oddsmith.model.training import OUT_OF_FOLD
from oddsmith.prepare.prepared import Prepared

_IN_POINTS = re.compile(
    r"points ?(?P<sign><=?) ?(?P<alarm>-?[0-9]{1,12})"
    r"(?: ?, ?review ?(?:points ?)?(?P<review_sign><=?)? ?(?P<review>-?[0-9]{1,12})(?: points)?)?"
)


def as_threshold_rule(rule: Any, labels: tuple[Label, ...]) -> Any:
    """A cost matrix of two labels as the rule that says the same. Any other rule is left as it is."""
    if not is_cost_matrix(rule):
        return rule
    (tn, fp), (fn, tp) = read_cost_matrix(rule, labels)
    return f"cost tn={tn!r} fp={fp!r} fn={fn!r} tp={tp!r}"


def is_in_points(rule: Any) -> bool:
    """Whether a rule is a card's cut-off, which can't be read without the card."""
    return isinstance(rule, str) and re.match(r"\s*points\b", rule, re.IGNORECASE) is not None


def without_points(rule: Any, scale: PointScale | None) -> Any:
    """A card's "points <= 540, review 560" as thresholds on the log-odds. Any other rule stays as it is."""
    if not is_in_points(rule):
        return rule
    match = _IN_POINTS.fullmatch(" ".join(rule.lower().replace("≤", "<=").split()))
    if scale is None or match is None:
        raise RuleError(
            f"The rule is {rule!r:.60}. A cut-off is for a card from to_points, and gives the whole points "
            'at which an alarm is raised: "points <= 540". For a review band up to 560 points, give '
            '"points <= 540, review 560".'
        )
    alarm = _most_points(match["sign"], match["alarm"])
    if match["review"] is None:
        return _as_logit(alarm, scale)
    review = _most_points(match["review_sign"], match["review"])
    if review < alarm:
        raise RuleError(
            f"Review ends at {review} points, where rows already raise an alarm. "
            f"Give more than {alarm} points for it, or swap the two."
        )
    return f"{_as_logit(alarm, scale)}, review {_as_logit(review, scale)}"


def _most_points(sign: str | None, digits: str) -> int:
    return int(digits) - 1 if sign == "<" else int(digits)


def _as_logit(most_points: int, scale: PointScale) -> str:
    """Halfway to the next score, so that rounding decides no row."""
    return f"logit {float(scale.log_odds(np.array(most_points + 0.5)))!r}"


def choice_without_rows(
    rule: Any, labels: tuple[Label, ...], recalibration: Recalibration | None, prevalence: float | None
) -> Choice:
    """The threshold of a rule that needs no rows, such as a number."""
    other, event = labels
    choice = fixed_choice(rule, labels=(other, event), recalibration=recalibration)
    if prevalence is None:
        return choice
    return replace(choice, prevalence=share(prevalence, "prevalence", 0.02))


def split_to_choose_on(parts: tuple[str, ...], is_given: bool, confidence: float | None) -> str:
    """Rows that the fit never saw, unless the threshold is given and the rows only describe it."""
    if "validation" in parts:
        return "validation"
    if confidence is not None:
        raise RuleError(
            "A confidence needs validation rows that the fit never saw, and this model has none. "
            f"Fit it with {option('split', (60, 20, 20))}."
        )
    return "train" if is_given else OUT_OF_FOLD


def own_budget(rows: Prepared, equations: Equations, recalibration: Recalibration | None) -> Budget:
    """The whole table that was fitted, in which a limit such as "alarms <= 200" counts the alarms.

    That needs no labels, so it tells the rule nothing about the test rows' labels.
    """
    table = replace(score_whole_table(rows, equations).scores(), recalibration=recalibration)
    return Budget(table.n + table.unscored, table)
