"""Checks that a schema can't express: that the parts of a model file could have come from one fit.

Each raises a `ValueError`, which `load` reports as damage.
"""

import numpy as np

from oddsmith.base.arrays import are_whole
from oddsmith.columns.levels import value_name
from oddsmith.columns.outcome.labels import Label
from oddsmith.decision.rules.choice import Choice
from oddsmith.decision.rules.cost_matrix import LARGEST_COST
from oddsmith.decision.rules.parse import read_rule
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.estimators.covariance import SURVEY
from oddsmith.family.choose import family_class
from oddsmith.formula.bins.points import PointScale
from oddsmith.formula.encoding import Encoding
from oddsmith.formula.expressions import is_sound_expression
from oddsmith.inference.equations import Equations
from oddsmith.inference.estimability import Dependency
from oddsmith.model.fitted import FittedModel
from oddsmith.model.monitoring.watched import is_sound_baseline
from oddsmith.model.results import SavedResults
from oddsmith.notes.note import Note

# Each is far beyond anything that a fit can produce.
_LARGEST_NUMBER = 1e300
_LARGEST_WHOLE_COUNT = 2**62
_SHOWN_RATES = {"recall", "fpr", "precision", "accuracy", "baseline_accuracy", "unscored_events"}


def require(condition: object, part: str) -> None:
    """Refuse the file unless the condition holds, naming the `part` that is at fault."""
    if not condition:
        raise ValueError(f"something is wrong with its {part}")


def can_be_worded(facts: Note | Choice) -> bool:
    """Whether some facts suit one another, as their wording takes for granted."""
    try:
        str(facts)
    except (ArithmeticError, AssertionError, AttributeError, LookupError, TypeError, ValueError):
        return False
    return True


def check_encoding(encoding: Encoding) -> None:
    """Check the variables and terms. This must come before anything expands the terms into columns."""
    variables = {variable.name: variable for variable in encoding.variables}
    terms = encoding.term_names
    require(len(variables) == len(encoding.variables), "variables")
    require({name for term in terms for name in term} == variables.keys(), "terms")
    require(all(0 < len(term) == len(set(term)) for term in terms), "terms")
    require(len(set(map(frozenset, terms))) == len(terms), "terms")
    interacting = [variables[name] for term in terms if len(term) > 1 for name in term]
    require(all(variable.can_interact for variable in interacting), "terms")
    for variable in encoding.variables:
        require(variable.is_sound(), f"variable {variable.name[:60]}")
    require(all(pair.is_sound(variables) for pair in encoding.pairs), "pairs")
    require(encoding.most_pairs >= sum(pair.searched for pair in encoding.pairs), "pairs")
    repeated = [each.variable for each in encoding.repeats]
    require(len(set(repeated)) == len(repeated), "repeated values")
    require(all(each.is_sound(variables.get(each.variable)) for each in encoding.repeats), "repeated values")
    for number in encoding.inner_columns:
        require(number.column is not None and number.is_sound(), "columns")
    require(encoding.offset is None or is_sound_expression(encoding.offset), "offset")
    require(all(term.is_sound() for term in encoding.random_terms), "random terms")
    # Rows are read once for each name, so two terms can't mean different things by one.
    groupings = {grouping.key: grouping for grouping in encoding.groupings}
    variables |= {variable.name: variable for variable in encoding.slope_variables}
    for term in encoding.random_terms:
        require(term.grouping == groupings[term.grouping.key], "random terms")
        require(all(variable == variables[variable.name] for variable in term.variables), "random terms")


def check_labels(labels: tuple[Label, ...], kind: str) -> None:
    """Check that the labels are distinct, of one type, and as many as this kind of model takes."""
    require(len(set(map(value_name, labels))) == len(set(labels)) == len(labels) >= 2, "labels")
    require(len({isinstance(label, str) for label in labels}) == 1, "labels")
    require(all(isinstance(label, str | float) or abs(label) < 2**64 for label in labels), "labels")
    kinds = {family_class(len(labels), is_ordered).kind for is_ordered in (False, True)}
    require(kind in kinds, "family")


def check_equations(equations: Equations) -> None:
    """Check the coefficients, their centres and dependencies, and their covariance."""
    family = equations.family
    encoding = equations.encoding
    require(np.abs([*equations.parameters, equations.correction]).max() <= _LARGEST_NUMBER, "coefficients")
    require(family.are_valid(equations.parameters), "cuts")
    family.check_formula(has_intercept=encoding.intercept, has_offset=encoding.offset is not None)
    # Neither the intercept nor an indicator is ever centred.
    require(not equations.centres[0], "centres")
    for term in encoding.terms:
        require(not (term.is_coded and equations.centres[term.columns].any()), "centres")
    require(encoding.points is None or _is_card(equations, encoding.points), "points")
    for variable in encoding.binned:
        require(bool(variable.binning.events) == (family.event is not None), "bins")
    require(all(_is_valid_dependency(each, equations) for each in equations.dependencies), "dependencies")
    if equations.covariance is not None:
        variances = equations.covariance.matrix.diagonal()
        require(np.isfinite(equations.covariance.matrix).all() and (variances >= 0).all(), "covariance")
        # A sandwich may be zero in some direction, as where a term rests on one cluster.
        are_positive = (variances[family.layout[:, equations.kept]] > 0).all()
        require(are_positive or equations.covariance.is_design_based, "covariance")


def _is_card(equations: Equations, scale: PointScale) -> bool:
    """Whether every term has whole points, and the coefficients are the scale's."""
    encoding = equations.encoding
    points = [variable.binning.scores for variable in encoding.binned]
    return (
        scale.odds > 0
        and scale.double > 0
        and 0 < len(points) == len(encoding.terms)
        and all(own and are_whole(np.array(own)) for own in points)
        and equations.family.event is not None
        and equations.family.link.is_logit
        and not (
            encoding.offset or encoding.random_terms or equations.dependencies or equations.centres.any()
        )
        and np.allclose(equations.coefficients[0], scale.coefficients(len(points)), rtol=1e-12, atol=1e-12)
    )


def _is_valid_dependency(dependency: Dependency, equations: Equations) -> bool:
    columns = dependency.columns
    return (
        len(set(columns)) == len(columns) == len(dependency.weights)
        and any(columns)
        and all(0 <= column < equations.encoding.width for column in columns)
        and all(0 < abs(weight) <= _LARGEST_NUMBER for weight in dependency.weights)
        # Columns that all have coefficients are independent.
        and (dependency.lone or not all(equations.kept[column] for column in columns if column))
    )


def check_results(results: SavedResults, equations: Equations) -> None:
    """Check that the stored tables are about these equations' terms and parameters."""
    size = equations.family.size
    for profiles in (results.profile, results.disputed):
        require(profiles is None or profiles.shape == (size, 3), "profile limits")
    if results.unbounded is not None:
        places = [place for direction in results.unbounded.directions for place, _ in direction]
        require(all(0 <= place < size for place in places), "profile limits")
    require(results.baseline is None or is_sound_baseline(results.baseline, equations.encoding), "baseline")
    require(results.average_row is None or results.average_row.is_sound(equations), "average row")
    terms = [effect.name for effect in equations.encoding.effects]
    require(results.effects["term"].to_list() == terms, "effects")
    if equations.encoding.is_additive:
        figures = results.effects.select("edf", "importance") if "edf" in results.effects.columns else None
        require(figures is not None and bool(np.isfinite(figures.to_numpy()).all()), "effects")
        require(results.average_row is not None, "average row")
    require(results.inflation is None or results.inflation["term"].to_list() == terms, "variance inflation")
    require(results.rates is None or results.rates.keys() >= _SHOWN_RATES, "rates")
    named = [(each.group, each.term) for each in results.variances if each.kind == "std_dev"]
    random_terms = equations.encoding.random_terms
    expected = [(term.grouping.name, name) for term in random_terms for name in term.column_names]
    require(named == expected, "variances")
    require(all((each.group, each.term) in named for each in results.variances), "variances")
    require((results.nodes is not None) == bool(random_terms), "nodes")
    if results.marginal_effects is not None:
        has_levels = "level" in results.marginal_effects.columns
        has_rows = not results.marginal_effects.is_empty()
        require(not has_rows or has_levels == (len(equations.family.reported_labels) > 1), "marginal effects")


def check_model(model: FittedModel) -> None:
    """Check the notes, and that the estimator and the way of deciding suit the family."""
    has_event = model.family.event is not None
    require((model.penalty is not None) == model.abilities.is_penalised, "penalty")
    require(model.penalty is None or model.penalty.strength is not None, "penalty")
    require(ESTIMATORS[model.method].suits(model.family), "method")
    has_probabilities = model.abilities.has(Ability.PROBABILITIES)
    is_grouped = model.is_mixed or model.is_conditional
    require(has_probabilities != model.is_conditional, "method")
    require(model.abilities.has(Ability.PROBABILITY_CURVE) != is_grouped, "method")
    require(not (model.is_mixed and model.is_conditional), "random terms")
    require(has_probabilities != model.results.measures_after(None).is_empty(), "measures")
    require(has_probabilities or (model.choice is None and model.recalibration is None), "threshold")
    if model.abilities.has(Ability.STANDARD_ERRORS):
        require(model.equations.covariance is not None, "covariance")
    _check_design(model)
    _check_imputation(model)
    require(model.setup.table_rows is not None and model.setup.table_rows > 0, "counts")
    require(all(map(can_be_worded, model.notes)), "notes")
    if model.recalibration is not None:
        require(has_event and model.recalibration.slope > 0, "recalibration")
    if model.choice is not None:
        require(has_event, "threshold")
        _check_choice(model.choice)
    if model.costs is not None:
        labels = len(model.labels)
        require(not has_event and list(map(len, model.costs)) == [labels] * labels, "costs")
        require(np.abs(model.costs).max() <= LARGEST_COST, "costs")


def _check_design(model: FittedModel) -> None:
    design = model.setup.design
    require(design.is_independent or not (model.is_mixed or model.is_conditional), "design")
    require(0 < design.weight_scale <= _LARGEST_NUMBER, "design")
    require(min(design.cluster_count, design.replicate_count, design.stratum_count - 1) >= 0, "design")
    require(len(design.replicates) in (0, design.replicate_count), "design")
    require(len(design.replicate_scales) in (0, design.replicate_count), "design")
    require(design.method is not None or not design.has_replicates, "design")
    covariance = model.equations.covariance
    if covariance is not None:
        require(covariance.is_design_based != design.is_independent, "design")
        has_inflation = model.abilities.has_wald_tests and model.abilities.has(Ability.VARIANCE_INFLATION)
        require(has_inflation == (model.results.inflation is not None), "variance inflation")
        # Sampling weights with clusters, where no survey was declared, get clustered errors.
        has_survey_errors = design.is_survey and (design.is_declared or not design.has_clusters)
        require((covariance.kind == SURVEY) == has_survey_errors, "design")


def _check_imputation(model: FittedModel) -> None:
    covariance = model.equations.covariance
    between = covariance and covariance.between
    record = model.imputation
    require((between and between.imputations) == (record and record.imputations), "imputations")
    require(record is None or model.setup.missing == "impute", "imputations")


def _check_choice(choice: Choice) -> None:
    require(choice.scale == "logit" and 0 <= choice.threshold <= 1, "threshold")
    require(choice.threshold_logit is not None and not choice.lower, "threshold")
    require(choice.budget_rows is None or choice.budget_rows > 0, "threshold")
    read_rule(choice.rule)

    cells = (choice.tp, choice.fp, choice.fn, choice.tn)
    counts = (*cells, choice.unscored_events, choice.review_events, choice.review_others)
    require(all(_is_valid_count(count) for count in counts if count is not None), "counts")
    require(_all_or_none(cells), "threshold")

    band = (choice.review_cut, choice.review_threshold, choice.review_threshold_logit, choice.review_printed)
    require(choice.review_cut is None or choice.review_cut <= choice.cut, "review band")
    require(_all_or_none(band), "threshold")


def _is_valid_count(count: float) -> bool:
    if isinstance(count, int):
        return 0 <= count < _LARGEST_WHOLE_COUNT
    return 0 <= count < _LARGEST_NUMBER


def _all_or_none(fields: tuple[object, ...]) -> bool:
    return len({field is None for field in fields}) == 1
