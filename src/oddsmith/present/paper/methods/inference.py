"""The paragraph on intervals and tests, and on how the model was judged."""

from oddsmith.base.version import __version__
from oddsmith.base.words import listed
from oddsmith.decision.sentences import stated
from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.present.paper.methods.design import errors_text
from oddsmith.present.paper.study import Study
from oddsmith.present.term_tests import DENOMINATOR
from oddsmith.present.wording import sentences


def inference_paragraph(study: Study) -> str:
    """It names only what the paper shows."""
    return sentences(
        errors_text(study),
        _pooling(study),
        _intervals(study),
        _term_tests(study),
        _equal_slopes(study),
        _risks(study),
        _performance(study),
        f"Analyses were done in oddsmith {__version__}.",
    )


def _pooling(study: Study) -> str:
    if study.model.imputation is None:
        return ""
    return (
        "Estimates were pooled over the imputations by Rubin's rules, with Barnard and Rubin's degrees of "
        "freedom."
    )


def _intervals(study: Study) -> str:
    model = study.model
    if not study.has_errors:
        return (
            f"The estimates have no confidence intervals or P values, because {_cause_of_no_errors(model)}."
        )
    if study.interval == "wald":
        text = "95% confidence intervals and two-sided P values are by the Wald method"
        if model.equations.encoding.is_additive:
            text += ", from a covariance that allows for the penalties"
            if any(term.is_searched for term in model.equations.encoding.terms):
                text += " but not for the screening"
        elif study.options.get("interval") is None and model.results.profile is not None:
            text += ", or by profile likelihood for estimates at or near separation"
    elif model.abilities.has(Ability.PROFILE_TESTS):
        text = "95% confidence intervals and two-sided P values are by profile penalised likelihood"
    else:
        text = "95% confidence intervals are by profile likelihood, and two-sided P values by the Wald method"
    if study.has_marginal_effects:
        return f"For the coefficients, {text}; for marginal effects they are by the delta method."
    table = study.crude_and_adjusted
    if table is not None and study.interval == "wald" and "profile" in table["crude_interval"]:
        text += "; those of crude estimates by Firth's method are by profile penalised likelihood"
    return f"The {text}."


def _cause_of_no_errors(model: FittedModel) -> str:
    encoding = model.equations.encoding
    if encoding.points is not None:
        return "they were rounded"
    if encoding.searched_bins:
        return "the bins were chosen on the same data"
    return "the terms were selected on the same data" if model.selection else "they were shrunk"


def _term_tests(study: Study) -> str:
    if study.term_tests is None:
        return ""
    if study.model.imputation is not None:
        return "Whole terms were tested by pooled Wald F tests (D1)."
    if study.model.equations.encoding.is_additive:
        return "Whole terms were tested by approximate Wald tests, which allow for the smoothing."
    if DENOMINATOR in study.term_tests.columns:
        return "Whole terms were tested by Wald F tests."
    if study.model.method == "firth":
        return "Whole terms were tested by penalised likelihood-ratio tests."
    return "Whole terms were tested by likelihood-ratio tests."


def _equal_slopes(study: Study) -> str:
    model = study.model
    if not model.family.shares_slopes:
        return ""
    assumption = "proportional odds" if model.link.is_logit else "equal slopes at every cut"
    if model.results.proportional_odds is None:
        return f"The assumption of {assumption} was not tested."
    return f"The assumption of {assumption} was checked by a score test."


def _risks(study: Study) -> str:
    if not study.exposures:
        return ""
    text = (
        "Adjusted risks, risk ratios and risk differences were found by standardisation over the analysed "
        "observations"
    )
    if study.model.is_mixed:
        text += " and the distribution of the random effects"
    return f"{text}, with intervals by the delta method." if study.has_errors else f"{text}."


def _performance(study: Study) -> str:
    model = study.model
    texts = []
    if model.recalibration is not None:
        method = model.recalibration.method
        texts.append(
            f"The probabilities were recalibrated by {method} regression on cross-validated predictions."
        )
    if study.is_judged:
        loss = "log loss" if model.event is None else "Brier score"
        held_out = [f"the {part} set" for part in model.parts[1:]]
        if study.data is not None:
            held_out.append("further data")
        where = listed(["the training set", *held_out]) if held_out else "the observations that were fitted"
        texts.append(
            "Performance was assessed by the area under the receiver operating characteristic curve, the "
            f"{loss} and Nagelkerke's R², in {where}."
        )
    if study.validation is not None:
        design = model.setup.design
        units = "clusters" if design.has_clusters else "observations"
        if design.has_strata:
            units += " within strata"
        if design.is_survey:
            units += ", with Rao and Wu's rescaling of the weights"
        repeated = "the fit" if model.imputation is None else "the imputation (twice) and the fit"
        texts.append(
            f"Optimism was estimated by repeating {repeated} in {study.resamples:,} bootstrap resamples "
            f"of the {units} (seed {model.setup.seed})."
        )
    return sentences(*texts, _threshold(study))


def _threshold(study: Study) -> str:
    choice = study.model.choice
    if choice is None:
        return ""
    threshold = f"The probability threshold of {choice.printed}"
    if choice.review_printed is not None:
        threshold += f", with review from {choice.review_printed},"
    if choice.is_given or choice.rows is None:
        return (
            f"{threshold} was set by hand."
            if choice.is_given
            else f"{threshold} follows from “{choice.rule}”."
        )
    rule = f"“{choice.rule}”"
    if choice.confidence is not None:
        rule += f", held with {stated(choice.confidence)} confidence,"
    rows = str(choice.rows).replace(", which flatter it", "").replace("rows", "observations")
    return f"{threshold} was chosen by the rule {rule} on {rows}."
