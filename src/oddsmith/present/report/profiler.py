"""The profiler's inputs. The page evaluates the model by its own JavaScript export."""

from typing import Any

from msgspec.structs import asdict

from oddsmith.base.frozen import Frozen
from oddsmith.design.expressions import columns_in
from oddsmith.design.variables import Number
from oddsmith.model.exports.javascript import predict_function
from oddsmith.model.model import Model
from oddsmith.present.charts import profiles, terms
from oddsmith.present.charts.pictures import Images
from oddsmith.present.charts.predictors import Predictor, count_predictors, drawn_labels, predictors_of
from oddsmith.present.charts.style import Spec, label_colours
from oddsmith.present.evidence import Evidence

MOST_PREDICTORS = 300
MOST_CURVES = 24
_MOST_LABELS = 21
_MOST_PARAMETERS = 40_000


class Profiler(Frozen):
    """Without `predictors`, `remark` says why. The first of them have `charts`."""

    remark: str = ""
    predictors: tuple[Predictor, ...] = ()
    charts: tuple[Spec, ...] = ()
    labels: tuple[tuple[str, str], ...] = ()  # Each with its colour.
    scorer: str = "null"
    data: Any = None


TOO_LARGE = Profiler(
    "This model is too large to carry in the page. In Python, use model.chart.profile(name)."
)


def profiler(evidence: Evidence) -> Profiler | None:
    model, count = evidence.model, count_predictors(evidence.model)
    if not count or (count > MOST_CURVES and Images.of(evidence)):
        return None
    if (
        count > MOST_PREDICTORS
        or len(model.labels) > _MOST_LABELS
        or model.equations.parameters.size > _MOST_PARAMETERS
    ):
        return TOO_LARGE
    predictors = _by_importance(model, predictors_of(model, evidence.first_scores))
    drawn, labels = predictors[:MOST_CURVES], drawn_labels(model)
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
        tuple(profiles.live_profile(model, each) for each in drawn),
        tuple(zip(labels, label_colours(model.kind, len(labels)), strict=True)),
        predict_function(model),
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
