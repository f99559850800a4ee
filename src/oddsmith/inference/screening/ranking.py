"""A screen: fits every column alone, and ranks the columns by their likelihood-ratio tests."""

from collections.abc import Mapping, Sequence

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers, are_whole
from oddsmith.base.distributions import log_chi_square_p
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.columns.matrices import is_sparse
from oddsmith.family.family import Family
from oddsmith.formula.terms.interface import PlainColumns
from oddsmith.inference.screening.jobs import ScreenedOutcome
from oddsmith.inference.screening.leaks import LEAST_FIT, MOST_SUSPECTS, leak_in_column
from oddsmith.inference.screening.points import entropies
from oddsmith.inference.screening.univariate import UnivariateFits
from oddsmith.prepare.leaks import Leak, leak_in_gaps
from oddsmith.sampling.counts import label_totals


def screen_table(
    variables: Sequence[PlainColumns], outcome: ScreenedOutcome, label_names: Sequence[str]
) -> pl.DataFrame:
    """A row for each column of the variables, which hold the training rows only. The best comes first."""
    jobs = list(outcome.jobs(variables))
    with own_threads():
        fits = UnivariateFits.joined(list(in_threads(lambda job: job.run(), jobs)))
    names = [name for job in jobs for name in job.names]

    n = fits.totals.sum(axis=1)
    null_losses = entropies(fits.totals)
    statistics = np.where(fits.df > 0, 2 * (null_losses - fits.loss).clip(min=0), np.nan)
    # As logarithms, p-values that round to zero keep their order.
    log_p_values = np.array(list(map(log_chi_square_p, statistics.tolist(), fits.df.tolist())))
    leaks = _leaks(variables, outcome, names, fits)
    with np.errstate(invalid="ignore"):
        table = frame(
            {
                "term": pl.Series(names),
                "n": n.astype(np.int64) if n.max() < 2**53 and are_whole(n) else n,
                "df": fits.df,
                "statistic": statistics,
                "p_value": np.exp(log_p_values),
                "fdr_p_value": false_discovery_p(np.exp(log_p_values)),
                "misclassification": fits.wrong / n,
                "baseline_misclassification": 1 - fits.totals.max(axis=1) / n,
                "entropy_r2": statistics / (2 * null_losses),
                **_estimates(fits, outcome.family, label_names),
                "problem": _problems(fits, leaks),
            }
        )
    # A column that leaks by being missing comes first, since the rows that have it can't show that.
    ranks = log_p_values.copy()
    ranks[[place for place, leak in leaks.items() if leak.by_gaps]] = -np.inf
    return table[np.argsort(ranks, kind="stable")]


def false_discovery_p(p_values: Floats) -> Floats:
    """Benjamini and Hochberg's adjustment. Columns that weren't tested don't count."""
    order = np.argsort(p_values)[: np.count_nonzero(~np.isnan(p_values))]
    raised = p_values[order] * len(order) / np.arange(1, len(order) + 1)
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum.accumulate(raised[::-1])[::-1]
    return adjusted


def _estimates(fits: UnivariateFits, family: Family, label_names: Sequence[str]) -> dict[str, Floats]:
    """Each set of slopes, or else the one slope with its error, and the intercept if there is only one."""
    if levels := family.slope_names(label_names):
        return {f"estimate_{level}": slopes for level, slopes in zip(levels, fits.slopes.T, strict=True)}
    slope = {"estimate": fits.slopes[:, 0], "std_error": fits.errors[:, 0]}
    return slope if family.shares_slopes else {"intercept": fits.intercepts[:, 0], **slope}


def _problems(fits: UnivariateFits, leaks: Mapping[int, Leak]) -> pl.Series:
    """Why any of a column's figures is null, and whether it is a leak."""
    labels_seen = np.count_nonzero(fits.totals, axis=1)
    reasons = {
        "always missing": labels_seen == 0,
        "known under one label only": labels_seen == 1,
        "constant": fits.df == 0,
        "separates the labels": fits.separates,
    }
    first_reasons = np.select(list(reasons.values()), range(len(reasons)), default=len(reasons))
    problems = pl.Series([*reasons, None]).gather(first_reasons)
    for place, leak in leaks.items():
        reason = problems[place] or "it nearly gives the label away"
        if leak.by_gaps:
            reason = "whether it is missing nearly gives the label away"
        problems[place] = f"likely a leak: {reason}"
    return problems


def _leaks(
    variables: Sequence[PlainColumns], outcome: ScreenedOutcome, names: list[str], fits: UnivariateFits
) -> dict[int, Leak]:
    """By place among the `names`. Only columns with gaps, or with a good fit, are looked at again."""
    totals = label_totals(outcome.labels, outcome.weights, outcome.family.labels)
    found = {}
    for place in np.flatnonzero(~np.isclose(fits.totals, totals).all(axis=1)).tolist():
        found[place] = leak_in_gaps(names[place], (totals - fits.totals[place]).clip(min=0), totals)

    null_losses = entropies(fits.totals)
    suspects = np.flatnonzero((fits.df > 0) & (fits.loss <= (1 - LEAST_FIT) * null_losses))
    best_first = suspects[np.argsort(fits.loss[suspects] / null_losses[suspects])]
    for place in best_first[:MOST_SUSPECTS].tolist():
        if not found.get(place) and (values := _term_values(variables, names[place])) is not None:
            found[place] = leak_in_column(names[place], values, outcome.labels, outcome.weights, len(totals))
    return {place: leak for place, leak in found.items() if leak is not None}


def _term_values(variables: Sequence[PlainColumns], name: str) -> Numbers | None:
    """A number's values or a factor's codes. None for a member of a group, since a pixel is no leak."""
    for columns in variables:
        if columns.are_terms and name in columns.names:
            if columns.is_factor:
                return np.asarray(columns.values)
            values = columns.values[:, [columns.names.index(name)]]
            return np.asarray(values.toarray() if is_sparse(values) else values, dtype=float).ravel()
    return None
