"""`oddsmith analyse`."""

from argparse import Namespace
from collections.abc import Callable
from typing import Any

import polars as pl

from oddsmith.api.fit import fit
from oddsmith.base.errors import DataError, FitError, LimitError
from oddsmith.cli.files import check_outputs, given, open_data, reading_options, source_options
from oddsmith.cli.fitting import fit_keywords
from oddsmith.cli.models import model_facts, write_outputs
from oddsmith.cli.results import Result
from oddsmith.cli.tables import answer, table_section
from oddsmith.dataset import access
from oddsmith.model.comparing import compare
from oddsmith.model.fitted import FittedModel
from oddsmith.present.sections import Section
from oddsmith.present.summary.scores import notes_section

_USUAL = (
    *("coefficients", "effects", "whole_model", "lack_of_fit", "hosmer_lemeshow", "proportional_odds"),
    *("variance_inflation", "marginal_effects"),
)
# The options that ask for a table by giving what it needs.
_ASKING = {
    "stepwise": "steps",
    "against": "compare",
    "inverse": "inverse_predict",
    "row": "contributions",
    "predict": "predict",
}
_TITLES = {
    "compare": "Nested models",
    "contributions": "Contributions to the logit",
    "effects": "Effects, by likelihood ratio",
    "hosmer_lemeshow": "Hosmer-Lemeshow test",
    "inverse_predict": "Inverse prediction, with Fieller's interval",
    "marginal_effects": "Average marginal effects on the probability",
    "predict": "Predictions",
    "proportional_odds": "Score test of proportional odds",
}
_SENTENCES = {"smaller": "Smaller: ", "larger": "Larger: ", "at": "Held at ", "problem": "Note: "}
_NEEDING = {"direction": "stepwise", "start": "stepwise", "variable": "inverse", "at": "inverse"}


def run(options: Namespace) -> Result:
    options.show = _wanted(options)
    check_outputs(options)
    data, keywords = open_data(options), fit_keywords(options)
    if options.against is not None:
        data = access.open_data(data, source_options(options))  # Standard input can be read only once.
    model = fit(data, options.target, **keywords)
    if options.stepwise is not None:
        model = model.stepwise(options.stepwise, **given(options, "direction", "start"))
    remarks = write_outputs(model, options)
    calls = _calls(model, options)
    calls["compare"] = lambda: compare(model, fit(data, options.against, **keywords))
    tables = {name: calls[name]() for name in dict.fromkeys(options.show)} or _usual(model, calls, remarks)

    def summary() -> list[Section]:
        shown = [] if options.output else map(_section, tables, tables.values())
        return [Section(model.formula, [_about(model, options)]), *notes_section(model.notes), *shown]

    facts = model_facts(model) | ({} if options.output else tables)
    return answer(options, summary, lambda: facts, tables if options.output else None, remarks)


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
    changed = options.interval or ((options.errors or options.cluster) and options.inverse is None)
    is_unseen = changed and names and {"coefficients", "odds_ratios", "marginal_effects"}.isdisjoint(names)
    return [*names, "coefficients"] if is_unseen else names


def _section(name: str, table: pl.DataFrame) -> Section:
    """What every row says alike becomes a sentence."""
    sentences = []
    for column, start in _SENTENCES.items():
        if name != "predict" and column in table.columns and table[column].n_unique() == 1:
            table, text = table.drop(column), table[column][0]
            sentences += [f"{start}{text.removesuffix('.')}."] if text else []
    plain = table_section(name, table)
    return Section(_TITLES.get(name, plain.title), [*plain.blocks, *sentences])


def _calls(model: FittedModel, options: Namespace) -> dict[str, Callable[[], Any]]:
    errors = {"errors": options.errors, "cluster": options.cluster, "level": options.level}
    return {
        "coefficients": lambda: model.coefficients(options.interval, **errors),
        "odds_ratios": lambda: model.odds_ratios(dict(options.step), interval=options.interval, **errors),
        "effects": model.effects,
        "whole_model": model.whole_model,
        "lack_of_fit": model.lack_of_fit,
        "hosmer_lemeshow": lambda: model.hosmer_lemeshow(options.bins),
        "proportional_odds": model.proportional_odds,
        "residuals": model.residuals,
        "variance_inflation": model.variance_inflation,
        "marginal_effects": lambda: model.marginal_effects(**errors),
        "steps": lambda: model.steps,
        "inverse_predict": lambda: model.inverse_predict(
            options.inverse, options.variable, at=dict(options.at), **errors
        ),
        "contributions": lambda: pl.concat(map(model.contributions, options.row)),
        "predict": lambda: model.predict(options.predict, interval=options.level, **reading_options(options)),
    }


def _usual(
    model: FittedModel, calls: dict[str, Callable[[], Any]], remarks: list[str]
) -> dict[str, pl.DataFrame]:
    """What applies to this model. A fault in the options shows in the first table, and is not passed over."""
    tables = {_USUAL[0]: calls[_USUAL[0]]()}
    for name in _USUAL[1:]:
        if name != "proportional_odds" or model.kind == "ordinal":
            try:
                tables[name] = calls[name]()
            except (DataError, FitError, LimitError) as error:
                remarks.append(f"Not shown: {name.replace('_', '-')}. {error}")
    return tables


def _about(model: FittedModel, options: Namespace) -> str:
    text = f"{model.kind.capitalize()} model" + f" of the event {model.event}" * (model.kind == "binary")
    if model.equations.covariance is None:
        return f"{text}."
    kind = "profile-likelihood" if (options.interval or model.interval) == "profile" else "Wald"
    text += f", with {options.level * 100:g}% {kind} intervals for coefficients and odds ratios"
    if options.errors or options.cluster:
        text += f" and {options.errors or 'robust'} standard errors"
    return f"{text}, clustered by {options.cluster}." if options.cluster else f"{text}."
