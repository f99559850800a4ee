"""Several models of one outcome, side by side."""

from collections.abc import Mapping
from contextlib import suppress

from oddsmith.base.errors import OddsmithError
from oddsmith.base.words import amount
from oddsmith.decision.scores import LabelledScores
from oddsmith.estimators.abilities import Ability
from oddsmith.model.comparing import compare_models
from oddsmith.model.fitted import FittedModel
from oddsmith.present.charts.thresholds import models_roc
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.full import ranked_changes
from oddsmith.present.findings.overview import formula_text, method_name
from oddsmith.present.numerals import decimals, p_value, rate, ratio, shortened_apart, with_interval
from oddsmith.present.sections import Card, Grid, Plot, Section
from oddsmith.present.wording import rows_title, title_of

_MEASURES = {
    "auc": decimals,
    "mean_log_loss": decimals,
    "generalized_r2": decimals,
    "misclassification": rate,
}
_DIRECTIONS = {"auc": "0.5 is guessing, and 1 is perfect", "mean_log_loss": "lower is better"}
_MOST_RATIOS = 60


def main_measures(evidence: Evidence) -> list[Card]:
    """The figures by which one model is judged against the next, in the last split."""
    figures = evidence.measures.row(-1, named=True)
    return [Card(title_of(name), decimals(figures[name]), hint) for name, hint in _DIRECTIONS.items()]


def comparison_sections(models: Mapping[str, FittedModel]) -> list[Section]:
    """Their measures in their last splits, their ROC curves and their odds ratios, under their names."""
    if not models:
        return []
    scores = {
        name: model.scores()
        for name, model in models.items()
        if model.event is not None and model.abilities.has(Ability.PROBABILITIES)
    }
    formulas = [[name, formula_text(model), method_name(model)] for name, model in models.items()]
    sections = [_measures_section(models, scores)]
    if scores:
        caption = "The nearer to the top left, the better."
        sections.append(Section("ROC", [caption, Plot(models_roc(scores))]))
    if ratios := _ratios_grid(models):
        caption = "For a round step of a number, or against the reference level, with 95% intervals."
        sections.append(Section("Odds ratios", [caption, ratios], wide=True))
    return [*sections, Section("Formulas", [Grid(["", "Formula", "Method"], formulas, "<<<")], wide=True)]


def _measures_section(models: Mapping[str, FittedModel], scores: Mapping[str, LabelledScores]) -> Section:
    first_name, first = next(iter(models.items()))
    columns = {name: _figures(model) for name, model in models.items()}
    for name, model in list(models.items())[1:]:
        # Each test is refused unless the models share their rows, and the second unless they are nested.
        if name in scores and first_name in scores:
            with suppress(OddsmithError):
                test = scores[name].compare(scores[first_name]).row(0, named=True)
                columns[name][f"AUC against {first_name}, p"] = p_value(test["p_value"])
        with suppress(OddsmithError):
            test = compare_models(first, model).row(-1, named=True)
            columns[name][f"Nested test against {first_name}, p"] = p_value(test["p_value"])
    split = first.parts[-1]
    remarks = [f"Judged on {rows_title(split, split == 'train')}."]
    if split == "train":
        remarks.append("Those flatter the larger model. AICc and BIC allow for that, and lower is better.")
    if len({(each["Rows fitted"], each.get("Rows judged")) for each in columns.values()}) > 1:
        remarks.append("The models don't have the same rows, so their figures aren't strictly comparable.")
    return Section("Side by side", [*remarks, _by_model("", columns)], wide=len(models) > 4)


def _figures(model: FittedModel) -> dict[str, str]:
    figures = {}
    if model.abilities.has(Ability.PROBABILITIES):
        measures = model.measures().row(-1, named=True)
        figures = {title_of(name): form(measures[name]) for name, form in _MEASURES.items()}
        figures["Rows judged"] = amount(measures["n"])
    whole = model.whole_model().row(0, named=True)
    figures["Rows fitted"] = amount(whole["n"])
    return figures | {
        name: decimals(whole[name.lower()], 1) for name in ("AICc", "BIC") if whole[name.lower()]
    }


def _ratios_grid(models: Mapping[str, FittedModel]) -> Grid | None:
    columns: dict[str, dict[str, str]] = {}
    for name, model in models.items():
        if model.link.is_logit and model.equations.coefficients.size <= _MOST_RATIOS:
            with suppress(OddsmithError):
                columns[name] = _ratios(model)
    filled = {name: cells for name, cells in columns.items() if cells}
    return _by_model("Term", filled) if filled else None


def _ratios(model: FittedModel) -> dict[str, str]:
    """Those of the model's own summary, for the same steps and in the same words."""
    rows = ranked_changes(model).rows()
    return {row.in_full: with_interval(row.estimate, row.lower, row.upper, ratio) for row in rows}


def _by_model(title: str, columns: Mapping[str, Mapping[str, str]]) -> Grid:
    names = list(dict.fromkeys(name for column in columns.values() for name in column))
    lines = [
        [shown, *(column.get(name, "") for column in columns.values())]
        for name, shown in zip(names, shortened_apart(names, 120), strict=True)
    ]
    return Grid([title, *columns], lines, "<" + ">" * len(columns))
