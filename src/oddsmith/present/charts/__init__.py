"""`model.chart` and `scores.chart`: the report's charts, as Altair charts for notebooks, PNG and SVG."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from oddsmith.base.arguments import whole_number
from oddsmith.base.errors import DataError, FitError
from oddsmith.base.words import listed, option
from oddsmith.columns.names import find_column
from oddsmith.decision.rules.parse import read_costs
from oddsmith.decision.scores import MOST_BINS, Scores
from oddsmith.inference.effects.odds_ratios import Step
from oddsmith.model.model import Model
from oddsmith.present.charts import forest, matrix, pictures, profiles, terms, thresholds
from oddsmith.present.charts.conversion import as_altair
from oddsmith.present.charts.predictors import predictors_of
from oddsmith.present.charts.prices import Prices
from oddsmith.present.charts.ranking import by_importance, ranked_effects
from oddsmith.present.charts.stops import Stops
from oddsmith.present.evidence import Evidence
from oddsmith.present.ratios import round_steps

if TYPE_CHECKING:
    from altair import LayerChart

_MOST_ROWS = 500


@dataclass(frozen=True)
class ScoreCharts:
    """`threshold` is a number, a rule or a Choice, and places the marker."""

    scores: Scores

    def distributions(self, threshold: Any = None) -> "LayerChart":
        """Each label's scores, cut by the threshold."""
        return as_altair(thresholds.distributions(Stops.of(self.scores, threshold)))

    def roc(self, threshold: Any = None) -> "LayerChart":
        return as_altair(thresholds.roc(Stops.of(self.scores, threshold)))

    def precision_recall(self, threshold: Any = None) -> "LayerChart":
        return as_altair(thresholds.precision_recall(Stops.of(self.scores, threshold)))

    def lift(self, threshold: Any = None) -> "LayerChart":
        return as_altair(thresholds.lift(Stops.of(self.scores, threshold)))

    def cost(self, threshold: Any = None, **cells: Any) -> "LayerChart":
        """The cost per row, at prices such as `fn=10, fp=1`; by default the rule's, or 1 an error."""
        return _cost(Stops.of(self.scores, threshold), cells)

    def calibration(self, bins: int = 10) -> "LayerChart":
        return _calibration({self.scores.name or "scores": self.scores}, bins)


def _calibration(splits: Mapping[str, Scores], bins: int) -> "LayerChart":
    return as_altair(thresholds.calibration(splits, whole_number(bins, "bins", 1, MOST_BINS)))


def _cost(stops: Stops, cells: dict[str, Any]) -> "LayerChart":
    scores = stops.scores
    prices = Prices.given(read_costs(None, cells), scores) if cells else Prices.of(stops.choice, scores)
    return as_altair(thresholds.cost(stops, prices))


@dataclass(frozen=True)
class ModelCharts:
    """`data` is a labelled table to draw beside the model's own splits. A loaded model has no other rows."""

    model: Model

    def _rows(self, data: Any, purpose: str) -> Evidence:
        if data is None:
            self.model.training(purpose)
        return Evidence(self.model, data)

    def _stops(self, data: Any, purpose: str) -> Stops:
        if self.model.kind != "binary":
            raise FitError(
                f"{purpose} needs two labels, and this model has {len(self.model.labels)}. Set one against "
                f"the rest: model.scores({option('label', self.model.labels[-1])}).chart"
            )
        return Stops.of_model(self._rows(data, purpose))

    def distributions(self, data: Any = None) -> "LayerChart":
        """Each label's scores in the rows that choose the threshold, cut by it."""
        return as_altair(thresholds.distributions(self._stops(data, "A chart of the scores")))

    def roc(self, data: Any = None, *, label: Any = None) -> "LayerChart":
        """Every split's curve. With more than two labels, `label` is the one to set against the rest."""
        if label is None and self.model.kind == "binary":
            return as_altair(thresholds.roc(self._stops(data, "A ROC curve")))
        return as_altair(thresholds.label_roc(self._rows(data, "A ROC curve").scores(label)))

    def precision_recall(self, data: Any = None) -> "LayerChart":
        return as_altair(thresholds.precision_recall(self._stops(data, "A precision-recall curve")))

    def lift(self, data: Any = None) -> "LayerChart":
        return as_altair(thresholds.lift(self._stops(data, "A lift curve")))

    def cost(self, data: Any = None, **cells: Any) -> "LayerChart":
        """The cost per row, at prices such as `fn=10, fp=1`; by default the rule's, or 1 an error."""
        return _cost(self._stops(data, "A cost curve"), cells)

    def calibration(self, data: Any = None, *, label: Any = None, bins: int = 10) -> "LayerChart":
        return _calibration(self._rows(data, "A calibration chart").scores(label), bins)

    def confusion(self, data: Any = None) -> "LayerChart":
        """The matrix of the last split, or of `data`, which may also name a split."""
        table = self.model.confusion(data)
        last = table.filter(pl.col("split") == pl.col("split").last())
        return as_altair(matrix.confusion(matrix.Matrix.of(last)))

    def importance(self, most: int = terms.MOST_TERMS) -> "LayerChart":
        effects = ranked_effects(self.model)
        return as_altair(terms.importance(effects, whole_number(most, "most", 1, _MOST_ROWS)))

    def odds_ratios(
        self,
        steps: Mapping[str, Step] | Step | None = None,
        *,
        most: int = forest.MOST_RATIOS,
        **options: Any,
    ) -> "LayerChart":
        """A forest plot of `model.odds_ratios(steps, **options)`; by default for round steps."""
        ratios = self.model.odds_ratios(round_steps(self.model) if steps is None else steps, **options)
        ranked = by_importance(self.model, ratios)
        return as_altair(forest.forest_plot(self.model, ranked, whole_number(most, "most", 1, _MOST_ROWS)))

    def profile(self, predictor: str, data: Any = None) -> "LayerChart":
        """The probability along one predictor, with the others at their usual values.

        `data` gives the range of any column for which a file of 0.2.1 holds none.
        """
        model = self.model
        predictors = {each.name: each for each in predictors_of(model, Evidence(model, data).first_scores)}
        varied = predictors[find_column(list(predictors), predictor, "the profile")]
        return as_altair(profiles.profile(model, list(predictors.values()), varied))

    def curve(self, data: Any = None) -> "LayerChart":
        """The S-curve of a model with one numeric predictor, over its binned rows."""
        definition = profiles.fitted_curve(self._rows(data, "The curve over its data"))
        if definition is None:
            names = listed([term.name for term in self.model.equations.encoding.terms]) or "none"
            raise FitError(
                f"The curve over the rows needs one numeric predictor and its rows "
                f"in memory, and this model's terms are {names}. Use model.chart.profile(name)."
            )
        return as_altair(definition)

    def path(self) -> "LayerChart":
        """A penalised model's estimates as the penalty weakens."""
        return as_altair(terms.path(self.model))

    def cross_validation(self) -> "LayerChart":
        """The held-out loss at each strength that was tried."""
        if not self.model.source.trials:
            raise FitError(
                f"No strength was cross-validated for this model. Fit it with {option('penalty', 'ridge')}."
            )
        return as_altair(terms.cross_validation(self.model))

    def _images(self, data: Any) -> pictures.Images:
        if (images := pictures.Images.of(Evidence(self.model, data))) is None:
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
