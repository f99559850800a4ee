"""What a schema can't say: that the parts of a model file agree. Each check raises a ValueError."""

from typing import TYPE_CHECKING

import numpy as np

from oddsmith.columns.levels import value_name
from oddsmith.decision.rules.cost_matrix import LARGEST_COST
from oddsmith.decision.rules.parse import read_rule
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import Call, Chain, Column, Expression, columns_in
from oddsmith.formula.terms.curves import Spline
from oddsmith.formula.terms.variables import Factor, Group, Number, Variable
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Dependency

if TYPE_CHECKING:
    from oddsmith.model.fitted import FittedModel

# Each is far beyond anything that a fit can produce.
_LARGEST = 1e300
_LARGEST_VALUE = 1e141
_MOST_DAYS = 1e8
_DEEPEST = 150


def require(holds: object, part: str) -> None:
    if not holds:
        raise ValueError(f"something is wrong with its {part}")


def check_encoding(encoding: Encoding) -> None:
    """Before its terms are expanded."""
    by_name, terms = {variable.name: variable for variable in encoding.variables}, encoding.term_names
    require(len(by_name) == len(encoding.variables), "variables")
    require({name for term in terms for name in term} == by_name.keys(), "terms")
    require(all(0 < len(term) == len(set(term)) for term in terms), "terms")
    require(len(set(map(frozenset, terms))) == len(terms), "terms")
    require(not any(isinstance(by_name[name], Group) for term in terms if term[1:] for name in term), "terms")
    for variable in encoding.variables:
        require(_is_sound(variable), f"variable {variable.name[:60]}")
    require(
        all(isinstance(each.expression, Column) and _is_sound(each) for each in encoding.inner_columns),
        "columns",
    )
    require(encoding.offset is None or _is_sound_expression(encoding.offset), "offset")


def _is_sound(variable: Variable) -> bool:
    if isinstance(variable, Factor):
        return len(set(variable.levels)) == len(variable.levels)
    low, high = np.array(variable.low), np.array(variable.high)
    if not np.all((low >= -_LARGEST_VALUE) & (low <= high) & (high <= _LARGEST_VALUE)):
        return False
    if isinstance(variable, Group):
        return min(variable.shape, default=0) > 0
    return _is_sound_number(variable)


def _is_sound_number(number: Number) -> bool:
    is_time = isinstance(number.expression, Column) and number.expression.time
    with np.errstate(all="ignore"):
        return (
            number.low <= number.mean <= number.high
            and number.filled >= number.flagged
            and not (is_time and max(-number.low, number.high) > _MOST_DAYS)
            and not (isinstance(number.curve, Spline) and (np.diff(number.curve.knots) <= 0).any())
            and bool(np.isfinite(number.column_ranges()).all())
            and _is_sound_expression(number.expression)
        )


def _is_sound_expression(expression: Expression) -> bool:
    return _depth(expression) <= _DEEPEST and any(columns_in(expression))


def _depth(expression: Expression) -> int:
    if isinstance(expression, Chain):
        return 1 + max(map(_depth, (expression.first, *(operand for _, operand in expression.rest))))
    return 1 + _depth(expression.argument) if isinstance(expression, Call) else 0


def check_equations(equations: Equations) -> None:
    layout, kind = equations.family.layout, equations.family.kind
    require(np.abs([*equations.parameters, equations.correction]).max() <= _LARGEST, "coefficients")
    require(kind != "ordinal" or (np.diff(equations.coefficients[:, 0]) < 0).all(), "cuts")
    require(kind != "multinomial" or equations.encoding.offset is None, "offset")
    indicators = [term.columns for term in equations.encoding.terms if term.has_factor]
    require(not any(equations.centres[columns].any() for columns in (slice(1), *indicators)), "centres")
    require(all(_is_sound_dependency(each, equations) for each in equations.dependencies), "dependencies")
    if (covariance := equations.covariance) is not None:
        require(np.isfinite(covariance).all() and (covariance.diagonal() >= 0).all(), "covariance")
        require((covariance.diagonal()[layout[:, equations.kept]] > 0).all(), "covariance")


def _is_sound_dependency(dependency: Dependency, equations: Equations) -> bool:
    """Columns that all have coefficients are independent."""
    columns = dependency.columns
    return (
        len(set(columns)) == len(columns) == len(dependency.weights)
        and any(columns)
        and all(0 <= column < equations.encoding.width for column in columns)
        and all(0 < abs(weight) <= _LARGEST for weight in dependency.weights)
        and (dependency.lone or not all(equations.kept[column] for column in columns if column))
    )


def check_labels(labels: tuple[str | bool | int | float, ...], kind: str) -> None:
    require(len(set(map(value_name, labels))) == len(set(labels)) == len(labels) >= 2, "labels")
    require((len(labels) == 2) == (kind == "binary"), "labels")
    require(len({isinstance(label, str) for label in labels}) == 1, "labels")
    require(all(isinstance(label, str | float) or abs(label) < 2**64 for label in labels), "labels")


def check_decisions(model: "FittedModel") -> None:
    binary, count = model.kind == "binary", len(model.labels)
    require((model.penalty is None) == (model.method in ("mle", "firth")), "penalty")
    require(model.penalty is None or model.penalty.strength is not None, "penalty")
    require(model.recalibration is None or (binary and model.recalibration.slope > 0), "recalibration")
    if (choice := model.choice) is not None:
        require(binary and choice.scale == "logit" and 0 <= choice.threshold <= 1, "threshold")
        require(choice.threshold_logit is not None and not choice.lower, "threshold")
        require(choice.budget_rows is None or choice.budget_rows > 0, "threshold")
        read_rule(choice.rule)
        counts = choice.tp, choice.fp, choice.fn, choice.tn
        others = choice.unscored_events, choice.review_events, choice.review_others
        require(
            all(
                each is None or 0 <= each < (2**62 if type(each) is int else _LARGEST)
                for each in (*counts, *others)
            ),
            "counts",
        )
        require(choice.review_cut is None or choice.review_cut <= choice.cut, "review band")
        band = (
            choice.review_cut,
            choice.review_threshold,
            choice.review_threshold_logit,
            choice.review_printed,
        )
        for together in (band, counts):
            require(len({each is None for each in together}) == 1, "threshold")
    require(model.setup.table_rows is None or model.setup.table_rows > 0, "counts")
    if model.costs is not None:
        require(not binary and list(map(len, model.costs)) == [count] * count, "costs")
        require(np.abs(model.costs).max() <= LARGEST_COST, "costs")
