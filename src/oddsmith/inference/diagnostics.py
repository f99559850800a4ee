"""Which rows and terms deserve a second look: residuals, influence and variance inflation."""

from operator import add

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Numbers
from oddsmith.base.tables import frame
from oddsmith.base.threads import own_threads
from oddsmith.estimators.estimate import Fit
from oddsmith.inference.derivatives import deletions
from oddsmith.inference.equations import Equations
from oddsmith.matrix.source_block import SourceBlock, Stretches


@own_threads()
def residual_table(estimate: Fit, rows: Stretches, labels: pl.Series) -> pl.DataFrame:
    """Each figure is that of one copy of its row. A penalised fit has no leverage."""
    family, information = estimate.problem.family, estimate.information
    size = estimate.problem.free_count

    def figures(stretch: SourceBlock) -> list[tuple[Numbers, ...]]:
        batch = stretch.batch
        logits = family.logits(batch, estimate.parameters)
        logs = family.log_probabilities(logits + estimate.correction)
        own = logs[batch.labels, np.arange(len(batch.labels))]
        leverages = moves = np.full(len(own), np.nan)
        if information is not None:
            leverages, _, moves = deletions(family, information, batch, logits)
        shown = logs[1] if len(logs) == 2 else own
        return [(stretch.rows, batch.labels, batch.counts(), shown, own, leverages, moves / size)]

    numbers, codes, counts, shown, own, leverages, distances = map(
        np.concatenate, zip(*rows.over_blocks(figures, add), strict=True)
    )
    signs = 2.0 * codes - 1 if len(labels) == 2 else 1.0
    with np.errstate(over="ignore"):
        columns = {
            "row": numbers,
            "label": labels.gather(codes),
            "weight": counts,
            "probability": np.exp(shown),
            "deviance": signs * np.sqrt(-2 * own),
            "pearson": signs * np.sqrt(np.expm1(-own)),
            "leverage": leverages,
            "cooks_distance": distances,
        }
    return frame(columns)


def inflation_table(equations: Equations) -> pl.DataFrame:
    """Fox and Monette's generalised factors, from the correlations R of the slopes' estimates.

    For a term's own block that is det R[own] times det inverse(R)[own].
    """
    assert equations.covariance is not None
    layout, effects = equations.family.layout, equations.encoding.effects
    slopes = np.unique(layout[:, 1:][:, equations.kept[1:]])
    deviations = np.sqrt(equations.covariance.diagonal()[slopes])
    correlations = equations.covariance[np.ix_(slopes, slopes)] / np.outer(deviations, deviations)
    # Near copies can be correlated by exactly 1 after rounding, which would have no inverse.
    precisions = np.linalg.inv(correlations + 1e-14 * np.eye(len(slopes)))
    df, logs = np.zeros(len(effects), np.int64), np.full(len(effects), np.nan)
    for place, effect in enumerate(effects):
        own = slopes.searchsorted(np.unique(layout[:, effect.columns][:, equations.kept[effect.columns]]))
        if len(own):
            df[place] = len(own)
            logs[place] = sum(
                np.linalg.slogdet(each[np.ix_(own, own)])[1] for each in (correlations, precisions)
            )
    with np.errstate(over="ignore"):
        factors: dict[str, Floats] = {
            "vif": np.exp(logs),
            "std_error_factor": np.exp(logs / (2 * df.clip(1))),
        }
    return frame(
        {"term": pl.Series([effect.name for effect in effects], dtype=pl.String), "df": df, **factors}
    )
