"""Every table that a command can show, under the name of its Python call.

The help reads this too, so it imports nothing heavy.
"""

from argparse import Namespace
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from msgspec import Struct

from oddsmith.base.errors import DataError

if TYPE_CHECKING:
    from polars import DataFrame

    from oddsmith.api.model import Model
    from oddsmith.decision.rules.choice import Choice
    from oddsmith.decision.scores import LabelledScores

# The others are headed by their names.
_TITLES = {
    "compare": "Nested models",
    "contributions": "Contributions to the linear predictor",
    "crude_and_adjusted": "Crude and adjusted odds ratios",
    "effects": "Tests of each term",
    "flow": "Flow of rows",
    "hosmer_lemeshow": "Hosmer-Lemeshow test",
    "inverse_predict": "Inverse prediction, with Fieller's interval",
    "marginal_effects": "Average marginal effects on the probability",
    "partial_auc": "Partial AUC",
    "predict": "Predictions",
    "proportional_odds": "Score test of equal slopes at every cut",
    "risks": "Adjusted risks, by standardisation",
    "roc": "ROC",
    "validate": "Internal validation, by the bootstrap",
}


def title_of(name: str) -> str:
    """The heading of a printed table."""
    return _TITLES.get(name, name.replace("_", " ").capitalize())


def error_keywords(options: Namespace) -> dict[str, Any]:
    """The arguments that say how standard errors and intervals are made."""
    return {"errors": options.errors, "level": options.level}


def _crude_and_adjusted(model: "Model", options: Namespace) -> "DataFrame":
    if options.errors:
        raise DataError("Crude and adjusted odds ratios have the fit's own errors. Leave out --errors.")
    labels = dict(options.variable_label)
    return model.crude_and_adjusted(
        dict(options.step), interval=options.interval, level=options.level, variable_labels=labels
    )


MODEL_TABLES: dict[str, Callable[["Model", Namespace], "DataFrame"]] = {
    "coefficients": lambda model, options: model.coefficients(options.interval, **error_keywords(options)),
    "odds_ratios": lambda model, options: model.odds_ratios(
        dict(options.step), interval=options.interval, **error_keywords(options)
    ),
    "marginal_effects": lambda model, options: model.marginal_effects(**error_keywords(options)),
    "covariance": lambda model, options: model.covariance(errors=options.errors),
    "effects": lambda model, _: model.effects(),
    "shapes": lambda model, options: model.shapes(level=options.level),
    "whole_model": lambda model, _: model.whole_model(),
    "measures": lambda model, _: model.measures(),
    "confusion": lambda model, _: model.confusion(),
    "variance_inflation": lambda model, _: model.variance_inflation(),
    "lack_of_fit": lambda model, _: model.lack_of_fit(),
    "hosmer_lemeshow": lambda model, options: model.hosmer_lemeshow(options.bins),
    "proportional_odds": lambda model, _: model.proportional_odds(),
    "variances": lambda model, _: model.variances(),
    "group_effects": lambda model, _: model.group_effects(),
    "completed_tables": lambda model, _: model.completed_tables(),
    "residuals": lambda model, _: model.residuals(),
    "characteristics": lambda model, options: model.characteristics(
        options.characteristics_by, medians=options.medians, variable_labels=dict(options.variable_label)
    ),
    "crude_and_adjusted": _crude_and_adjusted,
    "flow": lambda model, _: model.flow(),
    "scorecard": lambda model, _: model.scorecard(),
}


class Counting(Struct, frozen=True):
    """Scores, with the thresholds at which a command counts them: those of --at, and the rule's choice."""

    scores: "LabelledScores"
    choice: "Choice | None"
    options: Namespace

    @property
    def thresholds(self) -> Sequence[Any]:
        """Those of --at, or else the choice."""
        if self.options.at:
            return list(self.options.at)
        return [] if self.choice is None else [self.choice]

    @property
    def main_threshold(self) -> Any:
        """The choice, or else the first of --at, or else 0.5 if the scores give probabilities."""
        if self.choice is not None:
            return self.choice
        if self.options.at:
            return self.options.at[0]
        return None if self.scores.scale == "score" else 0.5

    def tables(self) -> dict[str, "DataFrame"]:
        """The tables of --show, and the one that --costs implies."""
        names = list(self.options.show)
        if self.options.costs and self.options.output is None:
            names.append("costs")
        return {name: SCORE_TABLES[name](self, self.options) for name in dict.fromkeys(names)}

    def facts(self, threshold: Any) -> dict[str, Any]:
        """The notes and the counts, for --json."""
        options = self.options
        facts: dict[str, Any] = {"notes": self.scores.notes, "at": None, "groups": None}
        if threshold is not None:
            facts["at"] = self.scores.at(*(options.at or [threshold]), prevalence=options.prevalence)
        if options.per:
            facts["groups"] = self.scores.at(threshold, by=options.per, prevalence=options.prevalence)
        return facts


def given_costs(options: Namespace) -> str:
    """--costs as a rule."""
    costs: str = options.costs
    return costs if costs.strip().lower().startswith(("cost", "gain")) else f"cost {costs}"


def _costs(counting: Counting, options: Namespace) -> "DataFrame":
    """The total cost at each threshold, by --costs or by the rule's own costs."""
    from oddsmith.decision.rules.parse import Costs, read_rule

    if options.costs is not None:
        rule = given_costs(options)
    elif counting.choice is not None and isinstance(read_rule(counting.choice.rule), Costs):
        rule = counting.choice.rule
    else:
        raise DataError('The table of costs needs the cost of each error. Give them: --costs "fn=10 fp=1"')
    return counting.scores.costs(rule, at=options.at, prevalence=options.prevalence, most=options.points)


def _compare_groups(counting: Counting, options: Namespace) -> "DataFrame":
    if options.per is None:
        raise DataError("Comparing groups needs the column that names them. Give it: --per COLUMN")
    return counting.scores.groups(options.per, counting.main_threshold)


def _partial_auc(counting: Counting, _: Namespace) -> "DataFrame":
    """The areas at the two ends of the curve where thresholds are usually set."""
    import polars as pl

    scores = counting.scores
    areas = [scores.partial_auc(fpr=most) for most in (0.01, 0.05, 0.1, 0.2)]
    areas += [scores.partial_auc(recall=least) for least in (0.8, 0.9, 0.95, 0.99)]
    return pl.concat(areas)


def _changes(counting: Counting, options: Namespace) -> "DataFrame":
    """The rows whose decision differs between each threshold and the next."""
    import polars as pl

    thresholds = list(options.at or ())
    if len(thresholds) == 1 and counting.choice is not None:
        thresholds.insert(0, counting.choice)
    if len(thresholds) < 2:
        raise DataError("The table of changes compares two thresholds. Give them: --at 0.3,0.5")
    scores = counting.scores
    return pl.concat(
        scores.changes(before, after).with_columns(
            threshold_before=pl.lit(scores.threshold(before).shown),
            threshold_after=pl.lit(scores.threshold(after).shown),
        )
        for before, after in pairwise(thresholds)
    )


SCORE_TABLES: dict[str, Callable[[Counting, Namespace], "DataFrame"]] = {
    "at": lambda counting, options: counting.scores.at(
        *counting.thresholds, by=options.per, prevalence=options.prevalence
    ),
    "compare_groups": _compare_groups,
    "sweep": lambda counting, options: counting.scores.sweep(most=options.points),
    "decisions": lambda counting, _: counting.scores.decisions(*counting.thresholds),
    "changes": _changes,
    "roc": lambda counting, options: counting.scores.roc(most=options.points),
    "precision_recall": lambda counting, options: counting.scores.precision_recall(most=options.points),
    "lift": lambda counting, options: counting.scores.lift(bins=options.bins),
    "calibration": lambda counting, options: counting.scores.calibration(options.bins),
    "calibration_curve": lambda counting, options: counting.scores.calibration_curve(options.points or 100),
    "calibration_line": lambda counting, _: counting.scores.calibration_line(),
    "partial_auc": _partial_auc,
    "costs": _costs,
    "net_benefit": lambda counting, options: counting.scores.net_benefit(prevalence=options.prevalence),
    "intervals": lambda counting, options: counting.scores.intervals(
        counting.main_threshold, prevalence=options.prevalence
    ),
}
