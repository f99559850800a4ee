"""`model.chart` and `scores.chart`: the report's charts, as Altair charts for notebooks, PNG and SVG."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import polars as pl
from msgspec import Struct

from oddsmith.base.arguments import whole_number
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import listed, option
from oddsmith.columns.names import find_column
from oddsmith.decision.rules.parse import read_costs
from oddsmith.decision.scores import MOST_BINS, LabelledScores
from oddsmith.estimators.abilities import Ability
from oddsmith.inference.additive.shapes import shaped_terms
from oddsmith.inference.effects.steps import Step
from oddsmith.model import statistics
from oddsmith.model.additive.shapes import shapes_of
from oddsmith.model.fitted import FittedModel
from oddsmith.present.changes import Changes, MarginalEffects, OddsRatios
from oddsmith.present.charts import matrix, pictures, profiles, terms, thresholds
from oddsmith.present.charts.calibration import calibration, decision_curve
from oddsmith.present.charts.conversion import as_altair
from oddsmith.present.charts.effects import forest
from oddsmith.present.charts.effects.caterpillar import caterpillar
from oddsmith.present.charts.effects.shapes import ShapeCharts
from oddsmith.present.charts.observed import fitted_curve
from oddsmith.present.charts.predictors import predictors_of
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.stops import Stops
from oddsmith.present.confusion import MOST_IN_A_MATRIX, commonest_remark, confusion_matrix
from oddsmith.present.contrasts import round_steps
from oddsmith.present.evidence import Evidence
from oddsmith.present.group_effects import MOST_NAMED, group_effects_of
from oddsmith.present.ranking import ranked_effects

if TYPE_CHECKING:
    from altair import ConcatChart, LayerChart

_MOST_ROWS = 500


class ScoreCharts(Struct, frozen=True):
    """The charts of some scores. `threshold` is a number, a rule or a Choice, and places the marker."""

    _scores: LabelledScores

    def distributions(self, threshold: Any = None) -> "LayerChart":
        """Each label's scores, cut by the threshold."""
        return as_altair(thresholds.distributions(Stops.of(self._scores, threshold)))

    def roc(self, threshold: Any = None) -> "LayerChart":
        """Recall against the false-alarm rate."""
        return as_altair(thresholds.roc(Stops.of(self._scores, threshold)))

    def precision_recall(self, threshold: Any = None) -> "LayerChart":
        """Precision against recall."""
        return as_altair(thresholds.precision_recall(Stops.of(self._scores, threshold)))

    def lift(self, threshold: Any = None) -> "LayerChart":
        """How many times commoner the event is among the flagged rows than among all."""
        return as_altair(thresholds.lift(Stops.of(self._scores, threshold)))

    def cost(self, threshold: Any = None, **cells: Any) -> "LayerChart":
        """The cost per row, at prices such as `fn=10, fp=1`; by default the rule's, or 1 an error."""
        return _cost(Stops.of(self._scores, threshold), cells)

    def calibration(self, bins: int = 10) -> "LayerChart":
        """The observed share of events against the predicted: a smooth curve with its band, and bins."""
        return _calibration({self._scores.name or "scores": self._scores}, bins)

    def decision_curve(self, *, prevalence: float | None = None) -> "LayerChart":
        """The net benefit at each threshold, beside that of flagging all the rows or none."""
        return as_altair(decision_curve(self._scores, prevalence))


def _calibration(splits: Mapping[str, LabelledScores], bins: int) -> "LayerChart":
    return as_altair(calibration(splits, whole_number(bins, "bins", 1, MOST_BINS)))


def _forest(changes: Changes, most: int) -> "LayerChart":
    return as_altair(forest.forest_plot(changes.by_importance(), whole_number(most, "most", 1, _MOST_ROWS)))


def _one_of(names: list[str], wanted: str | None, argument: str) -> str:
    """The name that was asked for, or else the first."""
    if wanted is None:
        return names[0]
    if wanted not in names:
        raise DataError(
            f"The {argument} is {wanted!r:.60}, which has no random effects here. "
            f"Give {listed(names, joiner='or')}."
        )
    return wanted


def _cost(stops: Stops, cells: dict[str, Any]) -> "LayerChart":
    scores = stops.scores
    if not cells:
        return as_altair(thresholds.cost(stops, Prices.of(stops.choice, scores)))
    return as_altair(thresholds.cost(stops, Prices.given(read_costs(None, cells), scores)))


class ModelCharts(Struct, frozen=True):
    """A model's charts. `data` is a labelled table to draw beside its splits. A loaded model needs one."""

    _model: FittedModel

    def _rows(self, data: Any, purpose: str) -> Evidence:
        self._model.abilities.require(Ability.PROBABILITIES, purpose)
        if data is None:
            self._model.training(purpose)
        return Evidence(self._model, data)

    def _stops(self, data: Any, purpose: str) -> Stops:
        self._model.abilities.require(Ability.PROBABILITIES, purpose)
        choice = self._model.policy.threshold
        if choice is None:
            raise FitError(
                f"{purpose} needs two labels, and this model has {len(self._model.labels)}. Set one against "
                f"the rest: model.scores({option('label', self._model.labels[-1])}).chart"
            )
        return Stops.of_model(self._rows(data, purpose), choice)

    def distributions(self, data: Any = None) -> "LayerChart":
        """Each label's scores in the rows that choose the threshold, cut by it."""
        return as_altair(thresholds.distributions(self._stops(data, "A chart of the scores")))

    def roc(self, data: Any = None, *, label: Any = None) -> "LayerChart":
        """Every split's curve. With more than two labels, `label` is the one to set against the rest."""
        if label is None and self._model.event is not None:
            return as_altair(thresholds.roc(self._stops(data, "A ROC curve")))
        return as_altair(thresholds.label_roc(self._rows(data, "A ROC curve").scores(label)))

    def precision_recall(self, data: Any = None) -> "LayerChart":
        """Every split's precision against its recall."""
        return as_altair(thresholds.precision_recall(self._stops(data, "A precision-recall curve")))

    def lift(self, data: Any = None) -> "LayerChart":
        """Every split's lift against the share of rows that are flagged."""
        return as_altair(thresholds.lift(self._stops(data, "A lift curve")))

    def cost(self, data: Any = None, **cells: Any) -> "LayerChart":
        """The cost per row, at prices such as `fn=10, fp=1`; by default the rule's, or 1 an error."""
        return _cost(self._stops(data, "A cost curve"), cells)

    def calibration(self, data: Any = None, *, label: Any = None, bins: int = 10) -> "LayerChart":
        """The observed share of the event, or of `label`, against the predicted, smoothed and in bins."""
        return _calibration(self._rows(data, "A calibration chart").scores(label), bins)

    def decision_curve(self, data: Any = None, *, label: Any = None) -> "LayerChart":
        """The net benefit at each threshold in the last split or `data`, beside flagging all or none."""
        *_, scores = self._rows(data, "A decision curve").scores(label).values()
        choice = self._model.choice
        return as_altair(decision_curve(scores, None if choice is None else choice.prevalence))

    def confusion(self, data: Any = None) -> "LayerChart":
        """The matrix of the last split, or of `data`, which may also name a split."""
        table = self._model.confusion(data)
        last = table.filter(pl.col("split") == pl.col("split").last())
        remark = commonest_remark(len(self._model.labels), MOST_IN_A_MATRIX)
        return as_altair(matrix.confusion(confusion_matrix(last, MOST_IN_A_MATRIX), remark))

    def importance(self, most: int = terms.MOST_TERMS) -> "LayerChart":
        """A bar for each term's test statistic or, without tests, its importance."""
        effects = ranked_effects(self._model)
        return as_altair(terms.importance(self._model, effects, whole_number(most, "most", 1, _MOST_ROWS)))

    def shapes(
        self, only: str | Sequence[str] | None = None, *, most: int = 12, columns: int = 3
    ) -> "ConcatChart":
        """The curves, levels and pairs of `model.shapes(only)`. By default, the `most` important."""
        import altair

        model = self._model
        if only is None:
            shaped = {term.name for term in shaped_terms(model.equations.encoding)}
            ranked = [name for name in ranked_effects(model)["term"] if name in shaped]
            only = ranked[: whole_number(most, "most", 1, _MOST_ROWS)] or None
        shapes = shapes_of(model, only)
        size = {"width": 230, "height": 160} if len(shapes) > 1 else {}
        charts = ShapeCharts.of(model, shapes, **size)
        panels = [as_altair(charts.draw(shape)) for shape in shapes]
        own_colours: Any = {"scale": {"color": "independent", "fill": "independent"}}
        grid: ConcatChart = altair.concat(
            *panels, columns=whole_number(columns, "columns", 1, 20), spacing=28, resolve=own_colours
        )
        return grid

    def odds_ratios(
        self,
        steps: Mapping[str, Step] | Step | None = None,
        *,
        most: int = forest.MOST_CHANGES,
        **options: Any,
    ) -> "LayerChart":
        """A forest plot of `model.odds_ratios(steps, **options)`; by default for round steps."""
        if steps is None:
            steps = round_steps(self._model)
        table = statistics.odds_ratios(self._model, steps, **options, with_facts=True)
        return _forest(OddsRatios(self._model, table), most)

    def marginal_effects(self, *, most: int = forest.MOST_CHANGES, **options: Any) -> "LayerChart":
        """A forest plot of `model.marginal_effects(**options)`, with each derivative for a round step."""
        return _forest(MarginalEffects.of(self._model, **options), most)

    def group_effects(
        self, group: str | None = None, term: str | None = None, *, most: int = MOST_NAMED
    ) -> "LayerChart":
        """A caterpillar plot of a mixed model's effects for one `group` and `term`; by default the first.

        Up to `most` groups get a named row each. More are drawn by rank.
        """
        effects = group_effects_of(self._model)
        if not effects:
            raise FitError(
                "A chart of the groups' effects needs a mixed model, and this one has no random effects. "
                "Add some to the formula, as in (1 | site)."
            )
        groupings = list(dict.fromkeys(each.grouping for each in effects))
        group = _one_of(groupings, group, "group")
        own = {each.term: each for each in effects if each.grouping == group}
        effect = own[_one_of(list(own), term, "term")]
        remark = "The variance is zero, and so is every effect." if effect.is_zero else ""
        most = whole_number(most, "most", 1, _MOST_ROWS)
        return as_altair(caterpillar(effect, with_names=True, most=most, remark=remark))

    def profile(self, predictor: str, data: Any = None) -> "LayerChart":
        """The probability along one predictor, with the others at their usual values.

        `data` gives the range of any column for which a file of 0.2.1 holds none.
        """
        model = self._model
        model.abilities.require(Ability.PROBABILITIES, "A profile")
        predictors = {each.name: each for each in predictors_of(model, Evidence(model, data).first_scores)}
        varied = predictors[find_column(list(predictors), predictor, "the profile")]
        return as_altair(profiles.profile(model, list(predictors.values()), varied))

    def curve(self, data: Any = None) -> "LayerChart":
        """The S-curve of a model with one numeric predictor, over its binned rows."""
        definition = fitted_curve(self._rows(data, "The curve over its data"))
        if definition is None:
            names = listed([term.name for term in self._model.equations.encoding.terms]) or "none"
            raise FitError(
                f"The curve over the rows needs one numeric predictor and its rows "
                f"in memory, and this model's terms are {names}. Use model.chart.profile(name)."
            )
        return as_altair(definition)

    def path(self) -> "LayerChart":
        """A penalised model's estimates as the penalty weakens."""
        return as_altair(terms.path(self._model))

    def cross_validation(self) -> "LayerChart":
        """The held-out loss at each strength that was tried."""
        if not self._model.results.trials:
            raise FitError(
                f"No strength was cross-validated for this model. Fit it with {option('penalty', 'ridge')}."
            )
        return as_altair(terms.cross_validation(self._model))

    def _images(self, data: Any) -> pictures.ImageGroup:
        if (images := pictures.ImageGroup.of(Evidence(self._model, data))) is None:
            raise DataError(
                "This chart needs images, and the model reads none that are at hand. "
                "Fit it to od.images(...), or pass them as data."
            )
        return images

    def pixels(self, data: Any = None) -> "LayerChart":
        """Each label's mean image, with the pixels that the model uses highlighted."""
        self._rows(data, "A mean image")
        images = self._images(data)
        return as_altair(pictures.gallery("Each label's mean image.", images.mean_images(), images.remark))

    def weights(self, data: Any = None) -> "LayerChart":
        """Each pixel's slope, as an image."""
        images = self._images(data)
        return as_altair(
            pictures.gallery(
                "The pixels' weights.", images.weight_maps(), images.weights_remark, images.largest_weight
            )
        )
