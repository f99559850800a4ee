"""`screen`: which columns tell the labels apart on their own."""

from typing import Any, Unpack

import numpy as np
import polars as pl

from oddsmith.base.errors import FormulaError, OddsmithError
from oddsmith.base.forks import require_polars
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.progress import announce, unheard
from oddsmith.base.records import replace
from oddsmith.columns.levels import value_name
from oddsmith.columns.options import ReadOptions
from oddsmith.columns.table import Table
from oddsmith.dataset.access import open_whole
from oddsmith.dataset.dataset import MemoryDataset
from oddsmith.estimators.maximum_likelihood import MaximumLikelihood
from oddsmith.family.choose import family_class, link_named
from oddsmith.formula.expand import Formula
from oddsmith.formula.terms.interface import PlainColumns, Request
from oddsmith.formula.terms.kinds import column_request
from oddsmith.inference.design_errors import with_design_errors
from oddsmith.inference.equations import Equations
from oddsmith.inference.screening.information import information_values
from oddsmith.inference.screening.jobs import ScreenedOutcome
from oddsmith.inference.screening.ranking import false_discovery_p, screen_table
from oddsmith.inference.wald_tests import wald_effect_table
from oddsmith.prepare.plan import Plan, make_plan
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare_by_plan, split_table
from oddsmith.prepare.study import refuse_groups
from oddsmith.sampling.splits import Selection


@checks_keywords
def screen(
    data: Any,
    label: Any,
    *,
    event: Any = None,
    ordered: Any = None,
    weights: Any = None,
    cluster: Any = None,
    split: Any = None,
    seed: int = 0,
    **reading: Unpack[ReadOptions],
) -> pl.DataFrame:
    """Fit a logistic model of each column alone to the training rows that have it, and rank them.

    The arguments are those of `fit`. Each member of a group is a column. A formula for `label`, such as
    "y ~ . - cost", says which columns to try. The tests are of likelihood ratios or, with clusters or
    sampling weights, Wald's F tests, as in `fit`. With two labels, `information_value` is that of the
    column's `bins()`.
    """
    require_polars("Screening")
    spec = FitSpec(label, event, ordered, weights, split=split, seed=seed, cluster=cluster)
    table = open_whole(spec.ready(data), spec.reading(reading), spec.columns())
    plan = make_plan(table, spec)
    _check_single_columns(plan.formula)
    rows = split_table(table, spec)

    announce("Fitting each column alone")
    training = rows.selections["train"]
    codes = training.pick(rows.codes)
    counts = np.ones(len(codes)) if training.weights is None else training.weights.astype(float)
    # Each model has two columns, its intercept and its slope.
    family = family_class(len(rows.labels), rows.is_ordered)(2, len(rows.labels))
    variables = [
        _training_columns(request, rows.cases.table, training) for request in rows.plan.formula.requests
    ]
    label_names = [value_name(each) for each in rows.labels]
    ranked = screen_table(variables, ScreenedOutcome(codes, counts, family), label_names)
    if family.event is not None:
        times = [name for name in table.names if table.kind(name) == "time"]
        information = information_values(ranked["term"], variables, times, codes, training.weights)
        ranked.insert_column(ranked.columns.index("problem"), information)
    return ranked if rows.plan.design.is_independent else _with_design_tests(ranked, table, plan, spec)


def _check_single_columns(formula: Formula) -> None:
    refuse_groups(formula, "A screen")
    if not formula.terms:
        raise FormulaError("There is no column to screen besides the label and identifiers. Name some.")
    has_curve = bool(formula.binnings) or any(request.is_curved for request in formula.requests)
    has_interaction = any(len(term) > 1 for term in formula.terms)
    if has_curve or has_interaction or formula.offset is not None or not formula.intercept:
        raise FormulaError(
            "A screen fits single columns, each with an intercept. Leave interactions, curves, bins, "
            "offsets and - 1 out of the formula, or give just the label's name."
        )


def _training_columns(request: Request, table: Table, training: Selection) -> PlainColumns:
    """One variable's training rows, after the checks that `fit` would make of it."""
    reading = request.read(table)
    reading.missing  # noqa: B018 - looking for missing values is what refuses infinite ones.
    reading.check_codes(table, training)
    columns = reading.plain_columns()
    return replace(columns, values=training.pick(columns.values))


def _with_design_tests(ranked: pl.DataFrame, table: Table, plan: Plan, spec: FitSpec) -> pl.DataFrame:
    """The screen with the tests and errors that `fit` gives each column alone, and in their order.

    Likely leaks stay on top. A column that has no such test keeps the rank that its likelihood ratio gives.
    """
    requests = {request.name: request for request in plan.formula.requests}
    tests = []
    for name, statistic in ranked.select("term", "statistic").rows():
        request = requests.get(name) or column_request(table, name)
        alone = replace(plan, formula=Formula((request,), ((request.name,),)))
        tests.append({} if statistic is None else _design_test(table, alone, spec))

    def column(name: str) -> pl.Series:
        return pl.Series(name, [test.get(name) for test in tests], pl.Float64).fill_nan(None)

    p_values = column("p_value")
    is_leak = ranked["problem"].str.starts_with("likely a leak").fill_null(False).to_numpy()
    ranks = np.where(is_leak, -1, p_values.fill_null(ranked["p_value"]).to_numpy())
    changed = [
        column("statistic"),
        p_values,
        pl.Series("fdr_p_value", false_discovery_p(p_values.to_numpy()), nan_to_null=True),
        column("denominator_df"),
        column("n").fill_null(ranked["n"]).round().cast(pl.Int64),
    ]
    if "std_error" in ranked.columns:
        has_one = ranked["std_error"].is_not_null()
        changed.append(column("std_error").zip_with(has_one, ranked["std_error"]))
    return ranked.with_columns(changed)[np.argsort(ranks, kind="stable")]


def _design_test(table: Table, plan: Plan, spec: FitSpec) -> dict[str, Any]:
    """By the screen's column names, the figures of a model of one variable. Empty if it has no fit."""
    try:
        with unheard():
            rows = prepare_by_plan(MemoryDataset.of(table, spec.arrays), plan, spec)
            family = rows.family(link_named("logit"))
            fit = MaximumLikelihood().fit(rows.engine, family)
    except OddsmithError:
        return {}
    equations, _ = with_design_errors(Equations.of(fit, family, rows.labels), fit, rows)
    figures = wald_effect_table(fit, equations).row(0, named=True)
    if equations.covariance is not None and figures["p_value"] is not None:
        slope = family.layout[0, 1]
        figures["std_error"] = float(np.sqrt(equations.covariance.matrix[slope, slope]))
    return figures | {"n": float(rows.engine.totals.sum())}
