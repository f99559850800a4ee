"""How the rows were drawn, in clusters or by a survey, and how the errors and tests allow for that."""

import math

from oddsmith.base.words import counted
from oddsmith.estimators.abilities import Ability
from oddsmith.estimators.covariance import BIAS_REDUCED, PLAIN_CLUSTERED, SURVEY
from oddsmith.model import statistics
from oddsmith.model.fitted import FittedModel
from oddsmith.present.numerals import degrees, shortened
from oddsmith.present.sections import Fact
from oddsmith.present.wording import sentences
from oddsmith.sampling.design import StudyDesign
from oddsmith.sampling.notes import DefaultClusterNote

_LONGEST_NAME = 60
REPLICATE_METHODS = {
    "BRR": "balanced half-samples (BRR)",
    "Fay": "Fay's method",
    "JK1": "the jackknife (JK1)",
    "JK2": "the paired jackknife (JK2)",
    "JKn": "the stratified jackknife (JKn)",
    "bootstrap": "the bootstrap",
    "SDR": "successive differences (SDR)",
}
LONELY_STRATA = {
    "adjust": "is measured from the overall mean",
    "average": "gets the other strata's average variance",
    "certainty": "is taken as certain to be drawn",
    "remove": "adds no variance",
}


def design_facts(model: FittedModel) -> list[Fact]:
    """The design, and how the errors were made. There are none for independent rows."""
    design = model.setup.design
    if design.is_independent:
        return []
    detected = sentences(*(note.message for note in model.notes if isinstance(note, DefaultClusterNote)))
    if design.is_survey:
        weights = f"Sampling weights{_from(model.setup.weights)}, scaled to a mean of 1."
        facts = [
            Fact("Weights", f"{weights} Measures and the counts of decisions are weighted."),
            Fact("Design", sentences(_drawing_text(design), detected)),
        ]
    else:
        source = "as given" if design.cluster is None else f"by {shortened(design.cluster, _LONGEST_NAME)}"
        facts = [Fact("Clusters", sentences(f"{design.cluster_count:,}, {source}.", detected))]
    if design.has_domain:
        rows = "The rows marked" if design.domain is None else shortened(design.domain, 120)
        facts.append(Fact("Domain", f"{rows}. The rest of the sample still counts in the design."))
    if model.abilities.has(Ability.STANDARD_ERRORS):
        facts.append(Fact("Errors", _errors_text(model)))
    return facts


def _from(column: str | None) -> str:
    """Where a part of the design came from. An array has no name."""
    return "" if column is None else f" ({shortened(column, _LONGEST_NAME)})"


def _drawing_text(design: StudyDesign) -> str:
    if design.has_replicates:
        text = f"{counted(design.replicate_count, 'set')} of replicate weights"
        if design.method is not None:
            text += f", by {REPLICATE_METHODS[design.method]}"
        return text + (f", with rho {design.rho:g}." if design.rho else ".")
    text = "Rows drawn one by one"
    if design.has_clusters:
        text = counted(design.cluster_count, "cluster") + _from(design.cluster)
    if design.has_strata:
        text += f" in {counted(design.stratum_count, 'stratum', 'strata')}{_from(design.strata)}"
    if design.has_population:
        text += f", with a finite population correction{_from(design.population)}"
    lonely = ""
    if design.lonely in LONELY_STRATA:
        lonely = f"A stratum with one unit {LONELY_STRATA[design.lonely]}."
    return sentences(f"{text}.", lonely)


def _errors_text(model: FittedModel) -> str:
    covariance = model.equations.covariance
    assert covariance is not None
    methods = {
        BIAS_REDUCED: "Robust to the clusters, and bias-reduced (CR2).",
        PLAIN_CLUSTERED: "Robust to the clusters (CR1).",
        SURVEY: "Design-based, by linearisation.",
    }
    if model.setup.design.has_replicates:
        methods[SURVEY] = "Design-based, from a refit with each set of weights."
    method = methods[covariance.kind]
    if not covariance.has_one_df:
        whose = "Satterthwaite's" if covariance.between is None else "Barnard and Rubin's"
        return f"{method} Tests are Wald's, with {whose} degrees of freedom{_range_of_df(model)}."
    if math.isnan(covariance.df):
        return f"{method} No degrees of freedom are left, so nothing can be tested."
    return f"{method} Tests are Wald's, and intervals use Student's t on {degrees(covariance.df)} df."


def _range_of_df(model: FittedModel) -> str:
    """Each coefficient has its own."""
    df = statistics.coefficients(model)["df"].drop_nulls().to_numpy()
    if not len(df):
        return ""
    ends = dict.fromkeys([degrees(df.min()), degrees(df.max())])
    return f": {' to '.join(ends)} for the coefficients"
