"""The profiler's inputs. The page evaluates the model by its own JavaScript export."""

from typing import Any

from msgspec import Struct, to_builtins

from oddsmith.base.words import listed
from oddsmith.export.javascript import predict_function
from oddsmith.present.charts import profiles
from oddsmith.present.charts.pictures import ImageGroup
from oddsmith.present.charts.predictors import (
    MINUTE,
    Categorical,
    Predictor,
    count_predictors,
    predictors_of,
)
from oddsmith.present.colours import in_css
from oddsmith.present.evidence import Evidence
from oddsmith.present.families import display_of, grouping_names
from oddsmith.present.ranking import column_strengths
from oddsmith.present.sections import Spec
from oddsmith.present.wording import event_text, sentences

MOST_PREDICTORS = 300
MOST_CURVES = 24
_MOST_LABELS = 100
_MOST_PARAMETERS = 40_000


class PredictorControl(Struct, frozen=True):
    """A predictor's field. Under it are a number's `chart`, or bars for a factor's `levels`."""

    predictor: Predictor
    chart: Spec | None = None
    levels: tuple[str, ...] = ()
    remark: str = ""

    @property
    def field(self) -> str:
        """The kind of HTML field. A number is typed as text, because browsers read 1,5 as 15."""
        if isinstance(self.predictor, Categorical):
            return "select"
        if not self.predictor.time:
            return "text"
        slider = self.predictor.slider
        if slider is not None and slider.step == MINUTE:
            return "datetime-local"
        return "date"

    @property
    def data(self) -> dict[str, Any]:
        """What the page's script needs."""
        grid = self.levels if self.chart is None else self.predictor.grid()
        fields = to_builtins(self.predictor)
        slider = fields.pop("slider", None) or {}
        return dict(fields | slider, start=self.predictor.start, grid=grid)


class Profiler(Struct, frozen=True):
    """What if?: a field for each predictor, of which the first `most_curves` are drawn.

    Without `settings`, `remark` says why. `scorer` is the source of the JavaScript function that predicts.
    """

    remark: str = ""
    settings: tuple[PredictorControl, ...] = ()
    labels: tuple[tuple[str, str | None], ...] = ()  # Each with its colour in CSS, if it is drawn.
    event: str = ""  # Of two labels.
    scorer: str = "null"
    data: Any = None
    has_points: bool = False
    most_curves: int = MOST_CURVES


TOO_LARGE = Profiler(
    "This model is too large to carry in the page. In Python, use model.chart.profile(name)."
)


def profiler(evidence: Evidence) -> Profiler | None:
    """What if? for a model. There is none without predictors, or for the many pixels of an image."""
    model = evidence.model
    count = count_predictors(model)
    if not count or (count > MOST_CURVES and ImageGroup.of(evidence)):
        return None
    if (
        count > MOST_PREDICTORS
        or len(model.labels) > _MOST_LABELS
        or model.equations.parameters.size > _MOST_PARAMETERS
    ):
        return TOO_LARGE
    strengths = column_strengths(model)
    predictors = predictors_of(model, evidence.first_scores)
    predictors.sort(key=lambda each: -strengths.get(each.name, 0))
    drawn = profiles.leading_labels(model, predictors, predictors[:MOST_CURVES])

    def setting(predictor: Predictor) -> PredictorControl:
        if isinstance(predictor, Categorical):
            levels = tuple(profiles.leading_levels(model, predictors, predictor))
            return PredictorControl(predictor, levels=levels, remark=profiles.levels_remark(predictor))
        if predictor.slider is None:
            return PredictorControl(
                predictor, remark="The model's file doesn't hold its range, so it has no curve."
            )
        if predictor.slider.low == predictor.slider.high:
            return PredictorControl(predictor, remark="It never varied, so it has no curve.")
        return PredictorControl(predictor, chart=profiles.live_profile(model, predictor, drawn))

    settings = (*map(setting, predictors[:MOST_CURVES]), *map(PredictorControl, predictors[MOST_CURVES:]))
    colours = dict(zip(drawn, map(in_css, display_of(model).colours(len(drawn))), strict=True))
    labels = tuple((label, colours.get(label)) for label in profiles.curve_labels(model))
    data = {
        "predictors": [each.data for each in settings],
        "labels": [{"name": name, "colour": colour} for name, colour in labels],
    }
    event = "" if model.event is None else event_text(model)
    few_curves = ""
    if count > MOST_CURVES:
        few_curves = f"The {MOST_CURVES} most important of {count:,} predictors have curves."
    new_group = ""
    if model.is_mixed:
        new_group = f"It is for a new {listed(grouping_names(model))}, so it is the average over groups."
        model = model.for_new_groups()  # Its script then holds no group's name or effect.
    remark = sentences(new_group, few_curves, profiles.labels_remark(model))
    scorer = predict_function(model, with_log_odds=model.event is not None)
    return Profiler(
        remark, settings, labels, event, scorer, data, model.equations.encoding.points is not None
    )
