"""How well the probabilities fit and the scores rank, and how sure those figures are."""

from collections.abc import Mapping, Sequence
from functools import partial

import polars as pl

from oddsmith.base.progress import announce
from oddsmith.base.words import amount, spelt
from oddsmith.decision.scores import LabelledScores
from oddsmith.decision.uncertainty.bootstrap import FIGURE_CELLS
from oddsmith.model.fit_intervals import Intervals, fit_intervals
from oddsmith.model.fitted import FittedModel
from oddsmith.present.evidence import Evidence
from oddsmith.present.findings.groups import scored_groups_text
from oddsmith.present.findings.imputation import averaged_measures
from oddsmith.present.numerals import Format, between, decimals, rate, with_interval
from oddsmith.present.sections import Grid, Section
from oddsmith.present.term_tests import term_test_of, tested_text
from oddsmith.present.wording import sentences, title_of

_FORMATS: dict[str, Format] = {
    "n": amount,
    "unscored": amount,
    "misclassification": rate,
    "baseline_misclassification": rate,
}
# A measure's interval goes by the name that scores give it.
_INTERVAL_NAMES = {"mean_log_loss": "log_loss"}


def brief_fit_section(evidence: Evidence, measures: pl.DataFrame) -> Section:
    """The main measures of each split in `measures`, with intervals on held-out rows."""
    names = ["mean_log_loss", "generalized_r2"]
    # Without an event, each label's AUC on held-out rows stands beside its recall instead.
    if evidence.model.event is not None or evidence.held_out(evidence.last) is None:
        names.insert(0, "auc")
    intervals = _held_out_intervals(evidence)
    grid = _measures_grid(evidence, measures, names, intervals, "<")
    groups = scored_groups_text(evidence, measures["split"][-1])
    if measures["split"][0] == "train":
        groups = sentences(groups, averaged_measures(evidence.model))
    if intervals:
        return Section("Fit, with 95% intervals on held-out rows", [grid, groups])
    if all(map(evidence.is_fitted, measures["split"])):
        return Section("Fit", [grid, groups])
    way = spelt("print(model.scores(data))", "oddsmith evaluate")
    lacking = f"This model file has no intervals, and no rows to resample. Use {way}."
    return Section("Fit", [grid, groups, lacking])


def fit_section(evidence: Evidence) -> Section:
    """Every measure of every split, and the test of the whole model."""
    measures = evidence.measures
    names = measures.columns[1:]
    if not measures["unscored"].sum():
        names.remove("unscored")
    return Section(
        "Fit",
        [
            "The fitted rows flatter the model. Misclassification is by the most probable label.",
            averaged_measures(evidence.model),
            scored_groups_text(evidence, measures["split"][-1]),
            whole_model_sentence(evidence.model, "AICc", "BIC"),
            _measures_grid(evidence, measures, names, {}, ">"),
        ],
    )


def _held_out_intervals(evidence: Evidence) -> dict[str, Intervals]:
    if evidence.data is None:
        return evidence.model.held_out_intervals
    rows = evidence.held_out("data")
    if rows is None:
        return {}
    return {"data": fit_intervals(rows, evidence.model.recalibration)}


def _measures_grid(
    evidence: Evidence,
    measures: pl.DataFrame,
    names: Sequence[str],
    intervals: Mapping[str, Intervals],
    side: str,
) -> Grid:
    """A line for each of the named measures, and a column for each split, aligned to one `side`."""
    splits = measures["split"].to_list()
    lines = []
    for name in names:
        line = [title_of(name)]
        for split, value in zip(splits, measures[name], strict=True):
            lower, upper = intervals.get(split, {}).get(_INTERVAL_NAMES.get(name, name), (None, None))
            line.append(with_interval(value, lower, upper, _FORMATS.get(name, decimals)))
        lines.append(line)
    titles = list(map(title_of, splits))
    if evidence.is_fitted(splits[0]):
        titles[0] = "Fitted rows"
    return Grid(["", *titles], lines, "<" + side * len(splits))


def whole_model_sentence(model: FittedModel, *criteria: str) -> str:
    """The test against a model without predictors, the log-likelihood, and any of "AICc" and "BIC"."""
    whole = model.whole_model().row(0, named=True)
    parts = []
    if whole["statistic"] is not None:
        parts.append(tested_text(whole))
    elif whole["df"] and model.abilities.has_wald_tests and term_test_of(model):
        parts.append("these rows can't test all its terms at once")
    # Under a design, the rows' log-likelihoods don't add up to the sample's. Each imputation has its own.
    if whole["log_likelihood"] is not None and not model.abilities.has_wald_tests:
        parts.append(f"log-likelihood {decimals(whole['log_likelihood'], 2)}")
    if "edf" in whole:
        parts.append(f"{decimals(whole['edf'], 1)} effective degrees of freedom")
    parts += [f"{name} {decimals(whole[name.lower()], 1)}" for name in criteria if whole[name.lower()]]
    return f"Whole model: {'; '.join(parts)}." if parts else ""


def ranking_section(scores: LabelledScores) -> Section:
    """The measures that need no threshold. AUC has DeLong's interval, and the others the bootstrap's."""
    figures = scores.measures().row(0, named=True)
    names = ["average_precision", "ks"]
    if scores.has_probabilities:
        names += ["log_loss", "brier"]
    announce("Resampling for intervals")
    resampled = scores.bootstrap(*names, most=FIGURE_CELLS)
    lines = [estimate_line(title_of("auc"), figures["auc"], figures["auc_lower"], figures["auc_upper"])]
    for name, lower, upper in resampled["measure", "lower", "upper"].iter_rows():
        lines.append(estimate_line(title_of(name), figures[name], lower, upper))
    return Section("Over all thresholds", [estimates_grid(lines)])


def estimate_line(title: str, estimate: float | None, lower: float | None, upper: float | None) -> list[str]:
    """A line of `estimates_grid`: in three decimals, or in up to six if that tells the limits apart."""
    places = next((each for each in range(3, 7) if decimals(lower, each) != decimals(upper, each)), 3)
    form = partial(decimals, places=places)
    return [title, form(estimate), between(lower, upper, form)]


def estimates_grid(lines: Sequence[Sequence[str]]) -> Grid:
    """Each measure's title, value and interval. Without any interval there is no column for them."""
    if any(interval for _, _, interval in lines):
        return Grid(["Measure", "Estimate", "95% interval"], lines, "<><")
    return Grid(["Measure", "Estimate"], [line[:2] for line in lines], "<>")
