"""`oddsmith analyse`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.api.compare import compare
from oddsmith.api.fit import fit
from oddsmith.api.model import Model, fitted_of
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.cli.answers import answer
from oddsmith.cli.files import check_outputs, given, open_data, reading_options, source_options
from oddsmith.cli.fitting import fit_keywords
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.tables import MODEL_TABLES, error_keywords
from oddsmith.dataset import access
from oddsmith.estimators.abilities import Ability
from oddsmith.present.families import model_title
from oddsmith.present.findings.cautions import notes_section
from oddsmith.present.sections import Section

# What follows the coefficients when no table is named.
_USUAL = (
    "effects",
    "whole_model",
    "lack_of_fit",
    "hosmer_lemeshow",
    "proportional_odds",
    "variance_inflation",
    "marginal_effects",
)
# The options that ask for a table by giving what it needs.
_ASKING = {
    "stepwise": "steps",
    "against": "compare",
    "validate": "validate",
    "risks": "risks",
    "contrast": "contrast",
    "inverse": "inverse_predict",
    "row": "contributions",
    "predict": "predict",
}
# The options that mean nothing without another.
_NEEDING = {"direction": "stepwise", "start": "stepwise", "variable": "inverse", "at": "inverse"}
_WITH_INTERVALS = {"coefficients", "odds_ratios", "marginal_effects", "covariance", "risks", "contrast"}


def run(options: Namespace) -> Result:
    """Fit a model, and show the tables that were asked for, or else all that apply."""
    options.show = _wanted(options)
    check_outputs(options)
    data = open_data(options)
    keywords = fit_keywords(options)
    if options.against is not None:
        data = access.open_dataset(data, source_options(options))  # Standard input can be read only once.
    model = fit(data, options.target, **keywords)
    if options.stepwise is not None:
        model = model.stepwise(options.stepwise, **given(options, "direction", "start"))
    remarks = write_outputs(model, options)

    calls: dict[str, Callable[[Model, Namespace], Any]] = {
        **MODEL_TABLES,
        "steps": lambda model, _: model.steps,
        "compare": lambda model, options: compare(model, fit(data, options.against, **keywords)),
        "validate": lambda model, options: model.validate(options.validate, **given(options, "seed")),
        "risks": _risks,
        "contrast": _contrast,
        "inverse_predict": _inverse_prediction,
        "contributions": lambda model, options: pl.concat(map(model.contributions, options.row)),
        "predict": _predictions,
    }
    tables = {name: calls[name](model, options) for name in dict.fromkeys(options.show)}
    if not tables:
        tables = _usual_tables(model, options, remarks)

    def summary() -> list[Section]:
        return [Section(model.formula, [_about(model, options)]), *notes_section(model.notes)]

    return answer(options, summary, lambda: model_facts(model), tables, remarks)


def _wanted(options: Namespace) -> list[str]:
    """The tables that the options name or imply."""
    for name, needed in _NEEDING.items():
        if getattr(options, name) and getattr(options, needed) is None:
            raise DataError(f"--{name} goes with --{needed}. Add that, or leave --{name} out.")
    asked = [_ASKING[name] for name in given(options, *_ASKING)]
    if options.output is not None:
        return options.show or asked
    names = [*asked, *options.show]
    # These three options must change something that is shown.
    changes_intervals = options.interval or ((options.errors or options.cluster) and options.inverse is None)
    if changes_intervals and names and _WITH_INTERVALS.isdisjoint(names):
        names.append("coefficients")
    return names


def _risks(model: Model, options: Namespace) -> pl.DataFrame:
    return pl.concat(
        model.risks(name, values, **error_keywords(options)).select(pl.lit(name).alias("variable"), pl.all())
        for name, values in options.risks
    )


def _contrast(model: Model, options: Namespace) -> pl.DataFrame:
    after = {name: stop for name, _, stop in options.contrast}
    before = {name: start for name, start, _ in options.contrast}
    return model.contrast(after, before, interval=options.interval, **error_keywords(options))


def _inverse_prediction(model: Model, options: Namespace) -> pl.DataFrame:
    at = dict(options.at)
    return model.inverse_predict(options.inverse, options.variable, at=at, **error_keywords(options))


def _predictions(model: Model, options: Namespace) -> pl.DataFrame:
    return model.predict(options.predict, interval=options.level, **reading_options(options))


def _usual_tables(model: Model, options: Namespace, remarks: list[str]) -> dict[str, pl.DataFrame]:
    """The tables that apply. A mistake in the options shows in the coefficients, and stops the command."""
    tables = {"coefficients": MODEL_TABLES["coefficients"](model, options)}
    fitted = fitted_of(model)
    names = list(_USUAL)
    if fitted.equations.encoding.random_terms:
        names.insert(0, "variances")
    if not fitted.family.shares_slopes:
        names.remove("proportional_odds")
    for name in names:
        try:
            tables[name] = MODEL_TABLES[name](model, options)
        except (DataError, FitError, LimitError) as error:
            remarks.append(f"Not shown: {name.replace('_', '-')}. {error}")
    return tables


def _about(model: Model, options: Namespace) -> str:
    """One sentence on the model, and on how its intervals were made."""
    fitted = fitted_of(model)
    text = model_title(fitted)
    if model.event is not None:
        text += f" of the event {model.event}"
    estimates = "coefficients and odds ratios" if fitted.link.is_logit else "coefficients"
    if not fitted.abilities.has(Ability.STANDARD_ERRORS):
        return f"{text}."
    method = "profile-likelihood" if (options.interval or model.interval) == "profile" else "Wald"
    text += f", with {options.level * 100:g}% {method} intervals for {estimates}"
    if options.errors:
        text += f" and {options.errors} standard errors"
    design = fitted.setup.design
    if design.is_survey:
        text += ", allowing for the survey's design"
    elif design.has_clusters:
        text += f", clustered by {design.cluster}"
    if fitted.imputation is not None:
        text += f", pooled over {fitted.imputation.imputations:,} imputations"
    return f"{text}."
