"""The paragraph on the model: its kind, how it was fitted, its terms, and the crude fits beside it."""

from oddsmith.base.words import listed
from oddsmith.estimators.additive.notes import SeparatedPlainTermsNote
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.estimators.mixed.notes import MixedSeparationNote
from oddsmith.estimators.notes import (
    ByPenalty,
    PartialSeparationNote,
    PenaltyNote,
    SeparationNote,
    StepwiseNote,
    UnboundedLevelsNote,
)
from oddsmith.formula.encoding import RandomTerm
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import significant
from oddsmith.present.paper.methods.terms import terms_text
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import series
from oddsmith.present.wording import sentences


def model_paragraph(study: Study) -> str:
    """From the kind of model to the ratios that it gave."""
    kind = model_kind(study.model)
    opening = f"We fitted {'an' if kind[0] in 'aeiou' else 'a'} {kind} model by {_estimator(study.model)}."
    return sentences(
        opening, _separation(study), _groups(study), terms_text(study), _selection(study), _crude(study)
    )


def model_kind(model: FittedModel) -> str:
    """As in "mixed-effects ordinal logistic regression"."""
    words = []
    if model.is_conditional:
        words.append("conditional")
    if model.is_mixed:
        words.append("mixed-effects")
    if model.equations.encoding.is_additive:
        words.append("additive")
    if model.family.event is None:
        words.append(model.family.kind)
    if model.family.shares_slopes and model.link.is_logit:
        words.append("(proportional-odds)")
    return " ".join([*words, model.link.title.lower(), "regression"])


def _estimator(model: FittedModel) -> str:
    for note in model.notes:
        if isinstance(note, PenaltyNote | SeparationNote) and isinstance(note.fitted_by, ByPenalty):
            return _penalised(model, note.fitted_by)
    if model.method == "firth":
        return "Firth's penalised likelihood"
    if model.equations.encoding.is_additive:
        return "penalised likelihood, with smoothing parameters estimated by restricted maximum likelihood"
    name = ESTIMATORS[model.method].title
    if model.setup.design.is_survey:
        return name.replace("maximum likelihood", "weighted maximum pseudo-likelihood")
    if model.nodes == 1:
        return f"{name}, with Laplace's approximation"
    if model.nodes:
        return f"{name}, with adaptive Gauss\N{EN DASH}Hermite quadrature ({model.nodes} nodes)"
    return name


def _penalised(model: FittedModel, fitted_by: ByPenalty) -> str:
    penalty = model.penalty
    assert penalty is not None
    scale = "standardised" if penalty.standardize else "unstandardised"
    facts = [f"{fitted_by.method} penalty on {scale} predictors"]
    if 0 < penalty.mix < 1:
        facts.append(f"lasso share {penalty.mix:g}")
    facts.append(f"strength {significant(fitted_by.strength)}")
    if fitted_by.cross_validated:
        facts[-1] += ", chosen by cross-validation"
    return f"penalised likelihood ({'; '.join(facts)})"


def _separation(study: Study) -> str:
    model = study.model
    texts = []
    for note in model.notes:
        if isinstance(note, SeparationNote):
            texts.append(
                "This was because the data were separated, so that maximum likelihood has no estimate."
            )
        elif isinstance(note, MixedSeparationNote):
            texts.append(
                f"Because of separation, the coefficients of {study.names(note.columns)} had a normal prior "
                f"with a standard deviation of {note.std_dev:g}."
            )
        elif isinstance(note, SeparatedPlainTermsNote):
            texts.append(
                f"Because of separation, the estimates for {study.names(note.columns)} were kept finite by "
                "a weak prior."
            )
        elif isinstance(note, PartialSeparationNote | UnboundedLevelsNote) and note.cause is not None:
            texts.append(
                "The data were partly separated. Estimates that would have been infinite were kept finite "
                "by a weak prior, and their intervals are one-sided or omitted."
            )
    if shrunk := model.abilities.shrunk:
        texts.append(
            f"The levels of {study.names(shrunk)}, many of them rare, were shrunk towards their mean."
        )
    return sentences(*texts)


def _groups(study: Study) -> str:
    encoding = study.model.equations.encoding
    if encoding.strata:
        return f"The likelihood was conditional on the matched sets ({study.names(encoding.strata)})."
    if not encoding.random_terms:
        return ""
    effects = series([_random_term(study, term) for term in encoding.random_terms])
    return f"The random effects were normally distributed: {effects}."


def _random_term(study: Study, term: RandomTerm) -> str:
    effects = [f"a slope of {study.term_name(each)}" for each in term.encoding.terms]
    if term.intercept:
        effects.insert(0, "an intercept")
    text = f"{listed(effects)} for each {study.name(term.grouping.name)}"
    return f"{text} (allowed to be correlated)" if term.width > 1 else text


def _selection(study: Study) -> str:
    for note in study.model.notes:
        if isinstance(note, StepwiseNote):
            criterion = "corrected Akaike" if note.criterion == "aicc" else "Bayesian"
            left_out = study.names(note.columns) or "none of the candidates"
            return (
                f"The terms were selected stepwise by the {criterion} information criterion, which removed "
                f"{left_out}."
            )
    return ""


def _crude(study: Study) -> str:
    model = study.model
    if study.has_marginal_effects:
        return "Effects are reported as average marginal effects on the probability."
    if not study.shows_crude:
        return ""
    assert study.crude_and_adjusted is not None
    design = model.setup.design
    shared = {
        "observations": True,
        "imputations": model.imputation is not None,
        "offset": model.equations.encoding.offset is not None,
        "random effects": model.is_mixed,
        "matched sets": model.is_conditional,
        "survey design": design.is_survey,
        "clusters": design.has_clusters and not design.is_survey,
    }
    same = listed([name for name, applies in shared.items() if applies])
    text = (
        "Crude odds ratios came from a model of each predictor alone, in the same form and with the same "
        f"{same}."
    )
    by_firth = study.crude_and_adjusted.filter(crude_method="firth")["variable"].unique(maintain_order=True)
    if model.method != "firth" and len(by_firth):
        text += f" For {study.names(by_firth)} that model was separated, and was fitted by Firth's method."
    return text
