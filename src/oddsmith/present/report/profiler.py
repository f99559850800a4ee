"""The profiler's inputs. The page evaluates the model by its own JavaScript export."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from oddsmith.design.expressions import columns_in
from oddsmith.design.variables import Number
from oddsmith.model.exports.javascript import predict_function
from oddsmith.model.model import Model
from oddsmith.present.charts import profiles, terms
from oddsmith.present.charts.pictures import Images
from oddsmith.present.charts.predictors import (
    Predictor,
    count_predictors,
    drawn_labels,
    predictors_of,
)
from oddsmith.present.charts.style import Spec, label_colours
from oddsmith.present.charts.subject import Subject

MOST_PREDICTORS = 300
MOST_CURVES = 24
_MOST_LABELS = 21
_MOST_PARAMETERS = 40_000


@dataclass(frozen=True)
class Profiler:
    """Without `predictors`, `remark` says why. The first of them have `charts`."""

    remark: str = ""
    predictors: tuple[Predictor, ...] = ()
    charts: tuple[Spec, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  # Each with its colour.
    scorer: str = ""
    data: Any = None


TOO_LARGE = Profiler("This model is too large to carry in the page. Use model.chart.profile(name).")


def profiler(subject: Subject) -> Profiler | None:
    model, count = subject.model, count_predictors(subject.model)
    if not count or (count > MOST_CURVES and Images.of(subject)):
        return None
    if (
        count > MOST_PREDICTORS
        or len(model.labels) > _MOST_LABELS
        or model.equations.parameters.size > _MOST_PARAMETERS
    ):
        return TOO_LARGE
    predictors, scorer = (
        _by_importance(model, predictors_of(model, subject.first_scores)),
        predict_function(model),
    )
    empty, labels = pl.DataFrame(), drawn_labels(model)
    drawn = predictors[:MOST_CURVES]
    data = {
        "predictors": [
            asdict(each) | ({"grid": each.grid()} if each in drawn else {}) for each in predictors
        ],
        "labels": labels,
        "binary": model.kind == "binary",
    }
    return Profiler(
        f"The {MOST_CURVES} most important of {count:,} predictors have curves." * (count > MOST_CURVES),
        tuple(predictors),
        tuple(profiles.profile(model, each, empty, empty, titled=False) for each in drawn),
        tuple(zip(labels, label_colours(model.kind, len(labels)), strict=True)),
        scorer,
        data,
    )


def _by_importance(model: Model, predictors: list[Predictor]) -> list[Predictor]:
    """A column takes the place of the strongest term that reads it."""
    encoding = model.equations.encoding
    variables = {effect.name: effect.variables for effect in encoding.effects}
    reads = {
        variable.name: [column.name for column in columns_in(variable.expression)]
        for variable in encoding.variables
        if isinstance(variable, Number)
    }
    ranks: dict[str, int] = {}
    for rank, term in enumerate(terms.ranked_effects(model)["term"]):
        for variable in variables.get(term, ()):
            for column in reads.get(variable, [variable]):
                ranks.setdefault(column, rank)
    return sorted(predictors, key=lambda each: ranks.get(each.name, len(variables)))
