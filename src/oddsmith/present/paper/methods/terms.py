"""The sentences of the methods on the predictors: their curves, bins, shrinkage and interactions."""

from oddsmith.base.words import counted, listed
from oddsmith.formula.bins.variables import BinnedNumber, BinnedVariable
from oddsmith.formula.smooth.curve import Smooth
from oddsmith.formula.terms.factor import Factor
from oddsmith.formula.terms.interface import Variable
from oddsmith.formula.terms.number import Number
from oddsmith.formula.terms.polynomial import Polynomial
from oddsmith.formula.terms.spline import Spline
from oddsmith.present.numerals import significant
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import series
from oddsmith.present.wording import sentences

_DIRECTIONS = {"up": "non-decreasing", "down": "non-increasing", "either": "monotone"}


def terms_text(study: Study) -> str:
    """What the model holds, and in what form."""
    encoding = study.model.equations.encoding
    if encoding.matrix is not None:
        return f"It had {counted(encoding.matrix.width, 'continuous predictor')}."
    names = list(dict.fromkeys(map(study.variable_name, encoding.variables)))
    if not names:
        return "It had no predictors."
    texts = [f"The predictor was {names[0]}." if len(names) == 1 else f"The predictors were {series(names)}."]
    by_form: dict[str, list[str]] = {}
    for variable in encoding.variables:
        if form := _form(variable):
            by_form.setdefault(form, []).append(study.variable_name(variable))
    for form, own in by_form.items():
        texts.append(f"We modelled {series(own)}{' each' if len(own) > 1 else ''} by {form}.")
    texts += [_repeats(study), _interactions(study), _searched_bins(study)]
    if encoding.offset is not None:
        texts.append("The model had an offset, whose coefficient was fixed at 1.")
    return sentences(*texts)


def _form(variable: Variable) -> str:
    """How a variable enters, unless that is as a straight line or as plain levels."""
    if isinstance(variable, BinnedVariable):
        return _bins(variable)
    if isinstance(variable, Factor) and variable.shrunk:
        return "category effects shrunk with a ridge penalty"
    curve = variable.curve if isinstance(variable, Number) else None
    if isinstance(curve, Spline):
        knots = listed([significant(knot) for knot in curve.knots], most=12)
        return f"a natural (restricted) cubic spline with knots at {knots}"
    if isinstance(curve, Polynomial):
        return f"an orthogonal polynomial of degree {curve.width}"
    if isinstance(curve, Smooth):
        shape = "cyclic " if curve.period else ""
        if curve.monotone is not None:
            shape = f"{_DIRECTIONS[curve.monotone]} "
        return f"a {shape}penalised piecewise-linear spline"
    assert curve is None, "a new curve needs its words here"
    return ""


def _bins(variable: BinnedVariable) -> str:
    binning = variable.binning
    if binning.given:
        return "categories that were fixed beforehand" if isinstance(variable, BinnedNumber) else ""
    if binning.monotone:
        return f"the weight of evidence of bins with {_DIRECTIONS[binning.monotone]} risk"
    return "the weight of evidence of its bins"


def _repeats(study: Study) -> str:
    terms = study.model.equations.encoding.terms
    names = [study.variable_name(term.variables[0]) for term in terms if term.has_repeats]
    if not names:
        return ""
    return (
        f"Score tests found that observations with equal values of {series(names)} were correlated, "
        "so each repeated value also had a random effect."
    )


def _interactions(study: Study) -> str:
    encoding = study.model.equations.encoding
    terms = [term for term in encoding.terms if len(term.variables) > 1]
    texts = []
    if named := [study.term_name(term) for term in terms if not term.is_searched]:
        noun = "interaction" if len(named) == 1 else "interactions"
        texts.append(f"The model included the {noun} {series(named)}.")
    if encoding.most_pairs:
        found = series([study.term_name(term) for term in terms if term.is_searched]) or "none"
        texts.append(
            f"Pairs of smoothed predictors were screened for interaction by score tests, which added {found}."
        )
    if encoding.pairs:
        texts.append("Interactions of smoothed predictors were penalised tensor products.")
    return sentences(*texts)


def _searched_bins(study: Study) -> str:
    encoding = study.model.equations.encoding
    texts = []
    if encoding.searched_bins:
        texts.append("The bins were chosen to separate the outcomes in the observations that were fitted.")
    if unused := [each.name for each in encoding.searched_bins if not any(each.binning.scores)]:
        texts.append(f"The bins of {study.names(unused)} added nothing, and were given no weight.")
    if (scale := encoding.points) is not None:
        texts.append(
            f"The fit was then rounded to whole points: {scale.base:g} at odds of {scale.odds:g} to 1 "
            f"against the event, and {scale.double:g} more for each doubling."
        )
    return sentences(*texts)
