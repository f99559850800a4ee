"""The tables about a model as a whole: its terms' tests, random effects, performance and coefficients."""

import polars as pl

from oddsmith.base.words import amount
from oddsmith.estimators.abilities import Ability
from oddsmith.model import statistics
from oddsmith.model.scorecards.table import scorecard
from oddsmith.present.numerals import degrees
from oddsmith.present.paper.numerals import DASH, NOT_ESTIMABLE, Estimate, fixed, p_value, percent, places_for
from oddsmith.present.paper.parts import Line, Table
from oddsmith.present.paper.study import Study
from oddsmith.present.paper.words import abbreviations
from oddsmith.present.term_tests import DENOMINATOR
from oddsmith.present.wording import title_of

SETS = {"train": "Training set", "validation": "Validation set", "test": "Test set", "data": "Further data"}

_MEASURES = {
    "n": "Observations",
    "events": "Events",
    "auc": "AUC",
    "brier": "Brier score",
    "mean_log_loss": "Log loss",
    "generalized_r2": "Nagelkerke's R²",
    "intercept": "Calibration intercept",
    "slope": "Calibration slope",
    "recall": "Sensitivity, %",
    "specificity": "Specificity, %",
    "precision": "Positive predictive value, %",
    "npv": "Negative predictive value, %",
}
_RATES = ("recall", "specificity", "precision", "npv")


def tests_table(study: Study) -> Table | None:
    """The test of each term, where that says more than the table of effects."""
    effects = study.term_tests
    if effects is None:
        return None
    names = {term.name: study.term_name(term) for term in study.model.equations.encoding.terms}
    is_wald = not study.model.abilities.has(Ability.LIKELIHOOD_RATIO_TESTS)
    lines = []
    for row in effects.iter_rows(named=True):
        df = [degrees(row[name]) for name in ("df", DENOMINATOR) if name in row]
        cells = [fixed(row["statistic"], 2), *df, p_value(row["p_value"])]
        lines.append(Line(names.get(row["term"], row["term"]), cells))
    notes = [
        "Each term is tested as a whole, given all other terms that do not contain it.",
        abbreviations(df=True, NE=effects["statistic"].has_nulls()),
    ]
    caption = f"{'Wald' if is_wald else 'Likelihood-ratio'} tests of the model's terms"
    header = ["Term", "χ²", "df", "P"]
    if DENOMINATOR in effects.columns:
        header = ["Term", "F", "Numerator df", "Denominator df", "P"]
    return Table("Tests", caption, header, lines, notes, effects.drop("importance", strict=False))


def variances_table(study: Study) -> Table | None:
    """A mixed model's standard deviations and correlations."""
    model = study.model
    if not model.is_mixed:
        return None

    def effect(term: str) -> str:
        return "intercept" if term == "Intercept" else f"slope of {study.name(term)}"

    estimates = model.results.variances
    counts = {each.name: each.count for each in model.equations.encoding.groupings}
    lines = []
    for group in dict.fromkeys(each.group for each in estimates):
        lines.append(Line(f"{study.name(group)} ({counts[group]:,} groups)"))
        for each in (each for each in estimates if each.group == group):
            name = f"SD of the {effect(each.term)}"
            if each.kind == "intraclass":
                name = "Intraclass correlation"
            elif each.other is not None:
                name = f"Correlation of the {effect(each.term)} with the {effect(each.other)}"
            lines.append(Line(name, [Estimate(each.estimate, each.lower, each.upper).text(2)], 1))
    methods = {"Wald's" if each.method == "wald" else "by profile likelihood" for each in estimates}
    notes = [
        f"All are on the {model.link.scale_name} scale. Intervals are {' or '.join(sorted(methods))}.",
        abbreviations(CI=True, SD=True),
    ]
    header = ["Random effect", "Estimate (95%\xa0CI)"]
    return Table("Random effects", "Random effects", header, lines, notes, model.variances())


def performance_table(study: Study) -> Table | None:
    """How well the probabilities fit in each set of rows. Only held-out rows get intervals."""
    model = study.model
    has_only_apparent = len(model.parts) == 1 and study.data is None and model.choice is None
    if not study.is_judged or (has_only_apparent and study.validation is not None):
        return None
    sets = {row["split"]: _measures(study, row) for row in study.evidence.measures.iter_rows(named=True)}
    names = [name for name in _MEASURES if any(name in measures for measures in sets.values())]
    lines = [
        Line(_MEASURES[name], [_measure_text(name, measures.get(name)) for measures in sets.values()])
        for name in names
    ]
    rows = [
        (split, name, each.value, each.lower, each.upper)
        for split, measures in sets.items()
        for name, each in measures.items()
    ]
    schema = dict.fromkeys(("split", "measure"), pl.String()) | dict.fromkeys(
        ("estimate", "lower", "upper"), pl.Float64()
    )
    numbers = pl.DataFrame(rows, schema, orient="row")
    header = ["Measure", *(SETS[split] if len(sets) > 1 else "Apparent" for split in sets)]
    notes = ["Figures for the observations that were fitted are optimistic."]
    if model.imputation is not None:
        notes.append("They are means over the imputations.")
    if model.is_mixed:
        notes.append("Predictions use the estimated effect of each known group, and average over new ones.")
    if numbers["lower"].count():
        notes.append("Brackets hold 95% confidence intervals.")
    if model.setup.design.is_survey:
        notes.append("All measures are weighted.")
    if "recall" in names:
        assert model.choice is not None
        notes.append(f"A probability of {model.choice.printed} or more counts as positive.")
    if model.event is None:
        notes.append("The AUC is the mean over each category against the rest.")
    if study.evidence.measures.filter(pl.col("split") != "train")["unscored"].sum():
        notes.append("Observations that the model could not score, as for a missing value, are left out.")
    notes.append(abbreviations(AUC=True))
    return Table("Performance", "Performance of the model", header, lines, notes, numbers)


def _measures(study: Study, row: dict[str, float]) -> dict[str, Estimate]:
    """From a row of `measures`, and from the scores where those are at hand."""
    model = study.model
    evidence = study.evidence
    split = str(row["split"])
    is_survey = model.setup.design.is_survey
    found = {name: Estimate(row[name]) for name in ("auc", "generalized_r2")}
    if not is_survey:  # There the sizes are sums of weights, and the flow has the counts.
        found["n"] = Estimate(row["n"])
    if model.event is None:
        return found | {"mean_log_loss": Estimate(row["mean_log_loss"])}
    found["brier"] = Estimate(row["rase"] ** 2)
    scores = study.scores.get(split)
    if scores is None:
        return found
    if not is_survey:
        found["events"] = Estimate(scores.swept.events)
    wanted = ["auc", "brier", "generalized_r2", *(_RATES if model.choice is not None else ())]
    if evidence.is_fitted(split):
        rates = scores.at(model.choice).row(0, named=True) if model.choice is not None else {}
        return found | {name: Estimate(rates[name]) for name in _RATES if name in rates}
    columns = ("measure", "estimate", "lower", "upper")
    tables = [scores.intervals(model.policy.threshold), scores.calibration_line()]
    for name, *figures in pl.concat(table.select(columns) for table in tables).iter_rows():
        if name in (*wanted, "intercept", "slope"):
            found[name] = Estimate(*figures)
    return found


def _measure_text(name: str, estimate: Estimate | None) -> str:
    if estimate is None:
        return ""
    if name in ("n", "events"):
        return amount(estimate.value or 0)
    if name in _RATES:
        return estimate.times(100).text(1)
    return estimate.text(2 if name in ("intercept", "slope") else 3)


def scorecard_table(study: Study) -> Table | None:
    """The points of each bin, if the model is a scorecard."""
    if study.model.equations.encoding.points is None:
        return None
    table = scorecard(study.model)
    lines = []
    for bins in table.partition_by("term", maintain_order=True):
        lines.append(Line(study.label(bins["term"][0])))
        for name, count, rate, points in bins["bin", "count", "event_rate", "points"].iter_rows():
            lines.append(Line(name, [amount(count), percent(rate) if count else DASH, fixed(points, 0)], 1))
    notes = ["The score is the sum of one line of each variable. More points mean a lower risk."]
    return Table("Scorecard", "Scorecard", ["Variable", "n", "Events, %", "Points"], lines, notes, table)


def validation_table(study: Study) -> Table | None:
    """The measures before and after the bootstrap's correction."""
    table = study.validation
    if table is None:
        return None
    lines = []
    outcome = None
    for row in table.iter_rows(named=True):
        if row.get("outcome") != outcome:
            outcome = row["outcome"]
            lines.append(Line(f"{study.outcome}: {outcome} vs the rest", is_title=True))
        name = _MEASURES.get(row["measure"].removeprefix("calibration_"), title_of(row["measure"]))
        lines.append(Line(name, [fixed(row[column], 3) for column in ("apparent", "optimism", "corrected")]))
    fewest = min(table["resamples"])
    notes = [
        f"Optimism is the mean over {study.resamples:,} resamples"
        + (f", of which at least {fewest:,} gave a figure." if fewest < study.resamples else ".")
    ]
    if study.model.imputation is not None:
        notes.append("Apparent figures are means over the imputations.")
    if study.model.setup.design.is_survey:
        notes.append("All measures are weighted.")
    notes.append(abbreviations(AUC=True))
    header = ["Measure", "Apparent", "Optimism", "Corrected"]
    return Table(
        "Validation",
        "Performance of the model, with internal validation by the bootstrap",
        header,
        lines,
        notes,
        table,
    )


def coefficients_table(study: Study) -> Table:
    """The whole equation, so that readers can use it."""
    model = study.model
    table = statistics.coefficients(model, study.options.get("interval"))
    # A smoothed term has dozens, which mean nothing one by one.
    smoothed = [name for term in model.equations.encoding.terms if term.axes for name in term.column_names()]
    lines = []
    outcome = None
    for row in table.filter(~pl.col("term").is_in(smoothed)).iter_rows(named=True):
        if row.get("level") != outcome:
            outcome = row["level"]
            lines.append(
                Line(f"{study.outcome}: {outcome} vs {model.equations.label_names[0]}", is_title=True)
            )
        places = max(places_for(row["std_error"] or abs(row["estimate"] or 0) / 10), 3)
        cells = [fixed(row["estimate"], places)]
        if study.has_errors:
            has_limits = Estimate(None, row["lower"], row["upper"]).has_limits
            limits = (
                f"{fixed(row['lower'], places)} to {fixed(row['upper'], places)}"
                if has_limits
                else NOT_ESTIMABLE
            )
            cells += [fixed(row["std_error"], places), limits, p_value(row["p_value"])]
        if model.imputation is not None:
            cells.append(fixed(row["missing_information"], 2))
        lines.append(Line(row["term"], cells))
    header = ["Term", "Coefficient", *(["SE", "95%\xa0CI", "P"] if study.has_errors else [])]
    if model.imputation is not None:
        header.append("FMI")
    notes = [f"Formula: {model.formula:.2000}."]
    if smoothed:
        notes.append("The coefficients of smoothed terms are not shown.")
    if model.equations.encoding.points is not None:
        notes.append("Each coefficient is for one point of the scorecard.")
    if model.family.shares_slopes:
        notes.append(
            "Terms with a bar are the cuts between categories. A positive slope favours higher ones."
        )
    if correction := model.equations.correction:
        notes.append(f"Predicted probabilities add {fixed(correction, 4)} to the intercept.")
    if model.results.unbounded is not None:
        notes.append("A coefficient with an infinite limit is separated, and only its sign is informative.")
    if model.recalibration is not None:
        notes.append("The coefficients are those before recalibration.")
    if study.has_errors:
        notes.append(
            abbreviations(
                CI=True, FMI="FMI" in header, NE=any(NOT_ESTIMABLE in line.cells for line in lines), SE=True
            )
        )
    caption = f"Coefficients of the model, on the {model.link.scale_name} scale"
    return Table("Coefficients", caption, header, lines, notes, table)
