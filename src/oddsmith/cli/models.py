"""What the commands that end with a model share: saving it, and answering with its summary."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.base.errors import OddsmithError
from oddsmith.base.progress import announce
from oddsmith.cli.results import Result
from oddsmith.cli.tables import answer
from oddsmith.model.model import Model
from oddsmith.model.record import Record
from oddsmith.present.summary_model import has_confusion, model_sections


def model_answer(model: Model, options: Namespace) -> Result:
    """The model is saved first, so that a mistake in what to show can't cost the fit."""
    remarks = write_outputs(model, options)
    try:
        return _answer(model, options, remarks)
    except OddsmithError as error:
        for remark in remarks:
            error.add_note(remark)
        raise


def _answer(model: Model, options: Namespace, remarks: list[str]) -> Result:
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
        wanted = [name for name in calls if name != "confusion" or has_confusion(model)]
        found = {name: tables[name] if name in tables else calls[name]() for name in wanted}
        return {**model_facts(model), **dict.fromkeys(calls), **found, **_held_out(model)}

    return answer(options, lambda: model_sections(model, steps, interval), facts, tables, remarks)


def model_facts(model: Model) -> dict[str, Any]:
    return {
        "formula": model.formula,
        "kind": model.kind,
        "method": model.method,
        "labels": model.labels,
        "event": model.event,
        "penalty": model.penalty,
        "notes": model.notes,
        "choice": model.choice,
        "cost_matrix": model.cost_matrix(),
    }


def _held_out(model: Model) -> dict[str, pl.DataFrame]:
    if model.kind != "binary" or len(model.parts) == 1 or isinstance(model.source, Record):
        return {}
    tables = [
        model.scores(part).intervals(model.policy.threshold).select(pl.lit(part).alias("split"), pl.all())
        for part in model.parts[1:]
    ]
    return {"intervals": pl.concat(tables)}


def write_outputs(model: Model, options: Namespace) -> list[str]:
    """Acts on --save and --report, and says what it wrote."""
    remarks = []
    if getattr(options, "save", None) is not None:
        model.save(options.save)
        remarks.append(f"Saved the model as {options.save}.")
    if getattr(options, "report", None) is not None:
        from oddsmith.present.report import write_report

        announce("Writing the report")
        saved_as = getattr(options, "save", None) or getattr(options, "model", None)
        write_report(model, options.report, rows=options.report_rows, saved_as=saved_as)
        remarks.append(f"Wrote the report to {options.report}.")
    return remarks
