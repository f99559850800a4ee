"""What the commands that end with a model share: saving it, and answering with its summary."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.base.errors import OddsmithError
from oddsmith.cli.reports import report_model
from oddsmith.cli.results import Result
from oddsmith.cli.tables import answer
from oddsmith.model.fitted import FittedModel
from oddsmith.model.results import SavedResults
from oddsmith.present.summary.model import model_sections

_FACTS = ("formula", "kind", "method", "labels", "event", "penalty", "notes", "choice")


def model_answer(model: FittedModel, options: Namespace) -> Result:
    """The model is saved first, so that a mistake in what to show can't cost the fit."""
    remarks = write_outputs(model, options)
    try:
        return _answer(model, options, remarks)
    except OddsmithError as error:
        for remark in remarks:
            error.add_note(remark)
        raise


def _answer(model: FittedModel, options: Namespace, remarks: list[str]) -> Result:
    steps = dict(options.step)
    interval = getattr(options, "interval", None)
    calls: dict[str, Callable[[], pl.DataFrame]] = {
        "coefficients": lambda: model.coefficients(interval),
        "effects": model.effects,
        "whole_model": model.whole_model,
        "odds_ratios": lambda: model.odds_ratios(steps, interval=interval),
        "measures": model.measures,
        "confusion": model.confusion,
    }
    names = [*["coefficients"] * bool(interval and options.output is None), *options.show]
    tables = {name: calls[name]() for name in dict.fromkeys(names)}

    def facts() -> dict[str, Any]:
        has_counts = not isinstance(model.source, SavedResults) or model.source.confusion is not None
        wanted = [name for name in calls if name != "confusion" or has_counts]
        found = {name: tables[name] if name in tables else calls[name]() for name in wanted}
        return {**model_facts(model), **dict.fromkeys(calls), **found, **_held_out(model)}

    return answer(options, lambda: model_sections(model, steps, interval), facts, tables, remarks)


def model_facts(model: FittedModel) -> dict[str, Any]:
    return {name: getattr(model, name) for name in _FACTS} | {"cost_matrix": model.cost_matrix()}


def _held_out(model: FittedModel) -> dict[str, pl.DataFrame]:
    if model.kind != "binary" or len(model.parts) == 1 or isinstance(model.source, SavedResults):
        return {}
    tables = [
        model.scores(part).intervals(model.policy.threshold).select(pl.lit(part).alias("split"), pl.all())
        for part in model.parts[1:]
    ]
    return {"intervals": pl.concat(tables)}


def write_outputs(model: FittedModel, options: Namespace, data: Any = None) -> list[str]:
    """Acts on --save and --report, and says what it wrote."""
    remarks = []
    if getattr(options, "save", None) is not None:
        model.save(options.save)
        remarks.append(f"Saved the model as {options.save}.")
    return remarks + report_model(model, options, data)
