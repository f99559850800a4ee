"""The statistical methods, in a paper's words. Every sentence is made from what the model records."""

from collections.abc import Sequence

from oddsmith.base.version import __version__
from oddsmith.base.words import amount, counted, listed
from oddsmith.estimators.choose import ESTIMATORS
from oddsmith.estimators.notes import ByPenalty, PenaltyNote, SeparationNote, StepwiseNote
from oddsmith.formula.encoding import RandomTerm
from oddsmith.formula.terms.number import Number
from oddsmith.formula.terms.polynomial import Polynomial
from oddsmith.formula.terms.spline import Spline
from oddsmith.inference.study.characteristics import MOST_SKEWNESS
from oddsmith.model.study import flow
from oddsmith.present.changes import MarginalEffects
from oddsmith.present.families import model_title
from oddsmith.present.numerals import significant
from oddsmith.present.paper.design_methods import design_text, errors_text
from oddsmith.present.paper.effect_tables import shows_crude
from oddsmith.present.paper.study import Study
from oddsmith.present.term_tests import DENOMINATOR
from oddsmith.present.wording import sentences

_MOST_NAMED = 40


def methods(study: Study, tables: Sequence[str]) -> list[str]:
    """Paragraphs on the rows, the model and its judging. `tables` names those that the paper has."""
    paragraphs = [
        sentences(_outcome(study), design_text(study), _split(study), _missing(study), _description(study)),
        sentences(_model(study), _terms(study), _selection(study), _separation(study), _crude(study)),
        sentences(
            errors_text(study),
            _intervals(study),
            _term_tests(study) if "Tests" in tables else "",
            _equal_slopes(study),
            _risks(study),
            _performance(study),
            f"Analyses were done in oddsmith {__version__}.",
        ),
    ]
    return paragraphs


def _all(names: Sequence[str]) -> str:
    """Labels such as "Age, years" hold commas, and are then set apart by semicolons."""
    if len(names) < 3 or len(names) > _MOST_NAMED or not any("," in name for name in names):
        return listed(names, most=_MOST_NAMED)
    return f"{'; '.join(names[:-1])}; and {names[-1]}"


# The rows.


def _outcome(study: Study) -> str:
    model = study.model
    names = model.equations.label_names
    if len(model.setup.response) == 2:
        events, others = map(study.label, model.setup.response)
        return (
            f"The outcome was the count of {events} against that of {others}, each trial being one "
            "observation."
        )
    if model.event is not None:
        return f"The outcome was {study.outcome} ({names[1]} vs {names[0]})."
    if model.family.shares_slopes:
        return f"The outcome was {study.outcome}, with the ordered categories {_all(names)}, lowest first."
    return (
        f"The outcome was {study.outcome}, with the categories "
        f"{_all([f'{names[0]} (the reference)', *names[1:]])}."
    )


def _split(study: Study) -> str:
    model = study.model
    if len(model.parts) == 1:
        return ""
    setup = model.setup
    sets = f"{listed(['training', *model.parts[1:]])} sets"
    how = ""
    if model.has_rows:
        plan = model.training("The methods").rows.partitions.plan
        whole = setup.design.whole_groups or tuple(filter(None, [setup.subject]))
        if plan.split_is_given:
            how = (
                " beforehand"
                if plan.split_column is None
                else f" as marked in {study.label(plan.split_column)}"
            )
        elif setup.time is not None:
            how = f" in order of {study.label(setup.time)}"
        else:
            how = f" at random (seed {setup.seed})"
            how += f", with each {study.label(whole[-1])} kept whole" if whole else ""
    return f"The observations were divided into {sets}{how}. Only the training set was used to fit the model."


def _missing(study: Study) -> str:
    steps = None if study.flow is None else set(study.flow["step"])
    encoding = study.model.equations.encoding
    if study.model.setup.missing == "indicator":
        texts = []
        if steps is None or flow.NO_OUTCOME in steps:
            texts.append("Any observation without an outcome was excluded.")
        if any(factor.flagged for factor in encoding.factors):
            texts.append("Missing values of a categorical predictor formed a category of their own.")
        if any(number.flagged for number in encoding.numbers):
            texts.append(
                "Missing values of a continuous predictor were set to its mean and given an indicator."
            )
        if steps is not None and flow.INCOMPLETE in steps:
            texts.append("Observations that lacked any other value that the model needs were excluded.")
        return sentences(*texts) or "No values were missing among the observations that were fitted."
    if steps is not None and steps.isdisjoint((flow.NO_OUTCOME, flow.INCOMPLETE)):
        return "No observation had to be excluded from the fit for a missing outcome or predictor."
    return "Observations with a missing outcome or predictor were excluded (complete-case analysis)."


def _description(study: Study) -> str:
    if study.described is None:
        return ""
    summaries = set(study.described["summary"])
    parts = []
    if "count" in summaries:
        parts.append("counts and percentages")
    if "mean" in summaries:
        parts.append("means and standard deviations")
    if "median" in summaries:
        rule = (
            f" (where absolute skewness exceeded {MOST_SKEWNESS:g})"
            if study.options.get("medians") is None
            else ""
        )
        parts.append(f"medians and quartiles{rule}")
    forms = ", by ".join(parts[:-1]) + ", or by " * (len(parts) > 1) + parts[-1]
    return f"Characteristics were summarised by {forms}, and compared by standardised mean differences."


# The model.


def _model(study: Study) -> str:
    model = study.model
    kind = model_title(model).lower()
    if not model.link.is_logit or model.family.event is not None:
        kind = kind.replace("logistic model", "logistic regression model")
    elif model.family.shares_slopes:
        kind = kind.replace("ordinal", "proportional-odds logistic")
    else:
        kind = kind.replace("model", "logistic regression model")
    article = "an" if kind[0] in "aeiou" else "a"
    text = f"We fitted {article} {kind} by {_estimator(study)}."
    if model.is_conditional:
        sets = " and ".join(map(study.label, model.equations.encoding.strata))
        return f"{text} It was conditioned on the matched sets that {sets} identified."
    if model.is_mixed:
        effects = listed([_random_term(study, each) for each in model.equations.encoding.random_terms])
        return f"{text} It had {effects}, normally distributed."
    return text


def _estimator(study: Study) -> str:
    model = study.model
    for note in model.notes:
        if isinstance(note, PenaltyNote | SeparationNote) and isinstance(note.fitted_by, ByPenalty):
            assert model.penalty is not None
            name = note.fitted_by.method
            mix = f", lasso share {model.penalty.mix:g}" if 0 < model.penalty.mix < 1 else ""
            chosen = ", chosen by cross-validation" if note.fitted_by.cross_validated else ""
            scale = "standardised" if model.penalty.standardize else "unstandardised"
            strength = f"strength {significant(note.fitted_by.strength)}{chosen}{mix}"
            return f"penalised likelihood ({name} penalty on {scale} predictors; {strength})"
    if model.method == "firth":
        return "Firth's penalised likelihood"
    name = ESTIMATORS[model.method].title
    if model.setup.design.is_survey:
        return name.replace("maximum likelihood", "maximum weighted pseudo-likelihood")
    if model.nodes == 1:
        return f"{name}, with Laplace's approximation"
    if model.nodes:
        return f"{name}, with adaptive Gauss\N{EN DASH}Hermite quadrature ({model.nodes} nodes)"
    return name


def _random_term(study: Study, term: RandomTerm) -> str:
    slopes = [study.term_label(each) for each in term.encoding.terms]
    effects = ["intercept"] * term.intercept + [f"slope of {name}" for name in slopes]
    joint = ", correlated," if len(effects) > 1 else ""
    return f"a random {listed(effects)}{joint} for each {study.label(term.grouping.name)}"


def _terms(study: Study) -> str:
    encoding = study.model.equations.encoding
    if encoding.matrix is not None:
        return f"It had {counted(encoding.matrix.width, 'continuous predictor')}."
    names = list(dict.fromkeys(map(study.variable_label, encoding.variables)))
    if not names:
        return "It had no predictors."
    texts = [f"The predictor was {names[0]}." if len(names) == 1 else f"The predictors were {_all(names)}."]
    curves: dict[str, list[str]] = {}
    for number in encoding.numbers:
        if number.curve is not None:
            curves.setdefault(_curve(number), []).append(study.variable_label(number))
    texts += [f"We modelled {_all(own)} by {curve}." for curve, own in curves.items()]
    if interactions := [study.term_label(term) for term in encoding.terms if len(term.variables) > 1]:
        texts.append(
            f"The model included the interaction{'s' * (len(interactions) > 1)} {_all(interactions)}."
        )
    if encoding.offset is not None:
        texts.append("It had an offset, whose coefficient was fixed at 1.")
    return sentences(*texts)


def _curve(number: Number) -> str:
    curve = number.curve
    if isinstance(curve, Spline):
        knots = listed([significant(knot) for knot in curve.knots], most=12)
        return f"a natural (restricted) cubic spline with knots at {knots}"
    assert isinstance(curve, Polynomial)
    return f"an orthogonal polynomial of degree {curve.width}"


def _selection(study: Study) -> str:
    for note in study.model.notes:
        if isinstance(note, StepwiseNote):
            criterion = "the corrected Akaike" if note.criterion == "aicc" else "the Bayesian"
            left_out = _all([study.label(name) for name in note.columns]) or "none of the candidates"
            return (
                f"These terms were selected stepwise by {criterion} information criterion, which removed "
                f"{left_out}."
            )
    return ""


def _separation(study: Study) -> str:
    model = study.model
    texts = []
    for note in model.notes:
        if isinstance(note, SeparationNote):
            texts.append(
                "That method was used because the data were separated, so that no maximum-likelihood "
                "estimate exists."
            )
        elif note.kind == "separation" and (
            not model.abilities.shrunk or note.columns != model.abilities.shrunk
        ):
            texts.append(
                "The data were partly separated. Estimates that would have been infinite were kept finite "
                "by a "
                "weak prior, and their intervals are one-sided or omitted."
            )
    if shrunk := model.abilities.shrunk:
        texts.append(
            f"The levels of {_all([study.label(name) for name in shrunk])} were shrunk towards their mean, "
            "because many were rare."
        )
    return sentences(*dict.fromkeys(texts))


def _crude(study: Study) -> str:
    model = study.model
    if not model.link.is_logit and isinstance(study.changes, MarginalEffects):
        return "Effects are reported as average marginal effects on the probability."
    if not shows_crude(study):
        return ""
    assert study.crude_and_adjusted is not None
    encoding = model.equations.encoding
    kept = ["offset"] * (encoding.offset is not None) + ["random effects"] * model.is_mixed
    kept += ["matched sets"] * model.is_conditional
    kept += (
        ["survey design"] if model.setup.design.is_survey else ["clusters"] * model.setup.design.has_clusters
    )
    text = (
        "Crude odds ratios came from a model of each predictor alone, with the same "
        f"{listed(['observations', *kept])}."
    )
    by_firth = study.crude_and_adjusted.filter(crude_method="firth")["label"].unique(maintain_order=True)
    if model.method != "firth" and len(by_firth):
        text += f" For {_all(by_firth.to_list())} that model was separated, and was fitted by Firth's method."
    return text


# Inference and judging.


def _intervals(study: Study) -> str:
    model = study.model
    if not study.has_errors:
        cause = "the terms were selected on the same data" if model.selection else "the estimates were shrunk"
        return f"No confidence intervals or P values are given for the estimates, because {cause}."
    by_profile = (
        "95% confidence intervals are by profile likelihood, and P values are from two-sided Wald tests."
    )
    if model.method == "firth" and not model.abilities.has_design:
        by_profile = "95% confidence intervals and two-sided P values are by profile penalised likelihood."
    text = (
        by_profile
        if study.interval == "profile"
        else "95% confidence intervals and two-sided P values are Wald's"
    )
    if study.interval != "profile":
        is_mended = study.options.get("interval") is None and model.results.profile is not None
        text += ", or by profile likelihood where an estimate was near separation." if is_mended else "."
    if not model.link.is_logit and isinstance(study.changes, MarginalEffects):
        return f"For the coefficients, {text} Those of marginal effects are by the delta method."
    if shows_crude(study):
        assert study.crude_and_adjusted is not None
        if study.interval == "wald" and "profile" in study.crude_and_adjusted["crude_interval"]:
            text += " Crude estimates by Firth's method have profile intervals and tests."
    return f"The {text}"


def _term_tests(study: Study) -> str:
    if DENOMINATOR in study.model.results.effects.columns:
        return "Whole terms were tested by Wald's F."
    return f"Whole terms were tested by {'penalised ' * (study.model.method == 'firth')}likelihood ratios."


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
    over = "the analysed observations" + " and the distribution of the random effects" * study.model.is_mixed
    text = (
        "Adjusted risks, with their ratios and differences, were found by marginal standardisation over "
        f"{over}"
    )
    return f"{text}, with intervals by the delta method." if study.has_errors else f"{text}."


def _performance(study: Study) -> str:
    model = study.model
    if not study.has_probabilities:
        return ""
    loss = "the log loss" if model.event is None else "the Brier score"
    where = "the observations that it was fitted to"
    if held_out := [f"the {part} set" for part in model.parts[1:]] + ["further data"] * (
        study.data is not None
    ):
        where = listed(["the training set", *held_out])
    texts = [
        "The model was assessed by the area under the receiver operating characteristic curve, "
        f"{loss} and Nagelkerke's R², in {where}."
    ]
    if study.validation is not None:
        units = "clusters" if model.setup.design.has_clusters else "observations"
        texts.append(
            f"Optimism was estimated from {study.resamples:,} bootstrap resamples of the {units} "
            f"(seed {model.setup.seed}), in each of which the whole fit was repeated."
        )
    if model.recalibration is not None:
        method = model.recalibration.method
        texts.append(
            f"Its probabilities were first recalibrated by {method} regression on cross-validated "
            "predictions."
        )
    if (choice := model.choice) is not None:
        if choice.is_given or choice.rows is None:
            texts.append(f"The threshold was set at {choice.printed}.")
        else:
            sure = (
                ""
                if choice.confidence is None
                else f", with {amount(100 * choice.confidence).removesuffix('.00')}% confidence,"
            )
            texts.append(
                f"The threshold of {choice.printed} was chosen by the rule “{choice.rule}”{sure} on "
                f"{choice.rows}."
            )
    return sentences(*texts)
