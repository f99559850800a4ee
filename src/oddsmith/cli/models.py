"""What the commands that end with a model share: saving it, and answering with its summary."""

from argparse import Namespace
from typing import Any

import polars as pl

from oddsmith.api.model import Model, fitted_of
from oddsmith.base.errors import OddsmithError
from oddsmith.cli.answers import answer
from oddsmith.cli.reports import report_model
from oddsmith.cli.results import Result
from oddsmith.cli.tables import MODEL_TABLES
from oddsmith.estimators.abilities import Ability
from oddsmith.model.fitted import FittedModel
from oddsmith.present.sections import Section
from oddsmith.present.summary import model_summary

_IN_JSON = ("coefficients", "effects", "whole_model", "odds_ratios", "measures", "confusion")


def model_answer(model: Model, options: Namespace) -> Result:
    """Write the model's files, and answer with its summary and tables.

    The files come first, so that a mistake in what to show can't cost the fit.
    """
    remarks = write_outputs(model, options)
    try:
        return _answer(model, options, remarks)
    except OddsmithError as error:
        for remark in remarks:
            error.add_note(remark)
        raise


def _answer(model: Model, options: Namespace, remarks: list[str]) -> Result:
    fitted = fitted_of(model)
    names = list(options.show)
    if options.interval and options.output is None:
        names.insert(0, "coefficients")
    tables = {name: MODEL_TABLES[name](model, options) for name in dict.fromkeys(names)}

    def summary() -> list[Section]:
        return model_summary(fitted, dict(options.step), options.interval)

    def facts() -> dict[str, Any]:
        found = model_facts(model) | dict.fromkeys(_IN_JSON)
        for name in _tables_in_json(fitted):
            found[name] = tables[name] if name in tables else MODEL_TABLES[name](model, options)
        return found | _held_out_intervals(fitted)

    return answer(options, summary, facts, tables, remarks)


def _tables_in_json(fitted: FittedModel) -> list[str]:
    """Those of the usual tables that this model has. Marginal effects stand in for odds ratios."""
    names = list(_IN_JSON)
    if not fitted.abilities.has(Ability.PROBABILITIES):
        names.remove("measures")
        names.remove("confusion")
    elif fitted.results.confusion_under(fitted.policy) is None:
        names.remove("confusion")
    if not fitted.link.is_logit:
        names[names.index("odds_ratios")] = "marginal_effects"
    if fitted.equations.encoding.random_terms:
        names.append("variances")
    if fitted.equations.encoding.binned and fitted.event is not None:
        names.append("scorecard")
    return names


def model_facts(model: Model) -> dict[str, Any]:
    """What --json says of every model."""
    design = fitted_of(model).setup.design
    return {
        "formula": model.formula,
        "kind": model.kind,
        "link": model.link,
        "method": model.method,
        "labels": model.labels,
        "event": model.event,
        "penalty": model.penalty,
        "notes": model.notes,
        "choice": model.choice,
        "cost_matrix": model.cost_matrix(),
        "design": None if design.is_independent else design,
        "imputation": fitted_of(model).imputation,
    }


def _held_out_intervals(fitted: FittedModel) -> dict[str, pl.DataFrame]:
    """Every figure at the model's threshold, with its interval, in each split that the fit never saw."""
    if not fitted.abilities.has(Ability.PROBABILITIES):
        return {}
    threshold = fitted.policy.threshold
    held_out = fitted.parts[1:]
    if fitted.event is None or threshold is None or not held_out or not fitted.has_rows:
        return {}
    tables = [
        fitted.scores(split).intervals(threshold).select(pl.lit(split).alias("split"), pl.all())
        for split in held_out
    ]
    return {"intervals": pl.concat(tables)}


def write_outputs(model: Model, options: Namespace, data: Any = None) -> list[str]:
    """Act on --save and --report, and say what was written."""
    remarks = []
    if getattr(options, "save", None) is not None:
        model.save(options.save)
        remarks.append(f"Saved the model as {options.save}.")
    return remarks + report_model(fitted_of(model), options, data)
