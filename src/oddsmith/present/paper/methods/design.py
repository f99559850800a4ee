"""The sentences of the methods on weights, clusters and surveys, and on the errors that allow for them."""

import math

from oddsmith.base.words import counted
from oddsmith.estimators.covariance import BIAS_REDUCED, SURVEY
from oddsmith.inference.notes import PlainSandwichNote, RaisedErrorsNote
from oddsmith.present.findings.design import LONELY_STRATA, REPLICATE_METHODS
from oddsmith.present.numerals import degrees
from oddsmith.present.paper.study import Study
from oddsmith.present.wording import sentences


def design_text(study: Study) -> str:
    """How the rows were drawn, or "" if each is one independent observation."""
    setup = study.model.setup
    design = setup.design

    def named(column: str | None) -> str:
        return "" if column is None else f" ({study.name(column)})"

    if not design.is_survey:
        return sentences(
            setup.weights
            and f"Each row of the data stood for a number of observations{named(setup.weights)}.",
            f"The observations came in {counted(design.cluster_count, 'cluster')}{named(design.cluster)}."
            if design.has_clusters
            else "",
        )
    text = f"The analysis used sampling weights{named(setup.weights)}"
    if not design.has_replicates:
        if design.has_clusters:
            text += f", with {counted(design.cluster_count, 'primary sampling unit')}{named(design.cluster)}"
        if design.has_strata:
            joint = " in" if design.has_clusters else ", with"
            text += f"{joint} {counted(design.stratum_count, 'stratum', 'strata')}{named(design.strata)}"
        if design.has_population:
            text += " and a finite population correction"
    domain = ""
    if design.has_domain:
        domain = f"It was of a subpopulation{named(design.domain)}, with the whole sample kept in the design."
    return sentences(f"{text}.", domain)


def errors_text(study: Study) -> str:
    """How the standard errors allow for that."""
    model = study.model
    design = model.setup.design
    covariance = model.equations.covariance
    if design.is_independent or covariance is None:
        return ""
    if covariance.kind != SURVEY:
        kind = (
            "with the bias-reduced CR2 estimator"
            if covariance.kind == BIAS_REDUCED
            else "by a sandwich estimator"
        )
        text = f"Standard errors were robust to clustering, {kind}"
    elif design.has_replicates:
        method = "" if design.method is None else f" for {REPLICATE_METHODS[design.method]}"
        text = (
            f"Standard errors came from {counted(design.replicate_count, 'set')} of replicate weights{method}"
        )
        text += f" (rho {design.rho:g})" if design.rho else ""
    else:
        text = "Standard errors were design-based, by Taylor linearisation"
    if covariance.satterthwaite is not None:
        text += " and Satterthwaite's degrees of freedom"
    elif math.isfinite(covariance.df) and model.imputation is None:
        text += (
            f", and inference used the t distribution ({degrees(covariance.df)} degrees of freedom in the "
            "full model)"
        )
    is_raised = any(isinstance(note, PlainSandwichNote | RaisedErrorsNote) for note in model.notes)
    return sentences(
        f"{text}.",
        f"A stratum with one unit {LONELY_STRATA[design.lonely]}." if design.lonely in LONELY_STRATA else "",
        "Where they were smaller than the model's own, they were raised to those." if is_raised else "",
    )
