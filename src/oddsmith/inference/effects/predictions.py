"""What the equations and their covariance say about given rows: limits, and each term's part of the logit."""

import numpy as np
import polars as pl

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.distributions import critical_value
from oddsmith.base.errors import LimitError
from oddsmith.base.tables import frame
from oddsmith.base.threads import in_threads, own_threads
from oddsmith.columns.matrices import is_sparse
from oddsmith.formula.values import Rows, Values, split_into_blocks
from oddsmith.inference.derivatives import label_slopes, logit_covariances
from oddsmith.inference.equations import Equations
from oddsmith.matrix.design import DesignMatrix

MOST_CONTRIBUTIONS = 50_000_000


def _design_of(equations: Equations, values: Values, rows: Integers) -> DesignMatrix:
    """For blocks of these rows about the equations' own centres."""
    design = DesignMatrix.of(equations.encoding, values, rows)
    design.centres[:] = equations.centres
    return design


@own_threads()
def log_odds_limits(equations: Equations, values: Values, logits: Floats, level: float) -> Floats:
    """(2, labels, rows): Wald limits for each label's logit against the rest. Of two, only the event's."""
    family, covariance, critical = equations.family, equations.covariance, critical_value(level)
    assert covariance is not None
    usable, labels = np.flatnonzero(~np.isnan(logits[0])), range(family.labels == 2, family.labels)
    result = np.full((2, len(labels), values.count), np.nan)
    if not len(usable):
        return result
    design = _design_of(equations, values, usable)

    def fill(rows: Rows) -> None:
        with np.errstate(all="ignore"):
            spreads = logit_covariances(design.loader(values, rows)(), family.layout, covariance)
            for place, label in enumerate(labels):
                middle, slopes = _against_rest(equations, logits[:, rows], label)
                margins = critical * np.sqrt(np.einsum("er,efr,fr->r", slopes, spreads, slopes))
                result[:, place, rows] = middle - margins, middle + margins

    length = min(design.block_rows, max(2**22 // len(logits) ** 2, 1))
    list(in_threads(fill, [rows for _, rows in split_into_blocks(usable, values.count, length)]))
    return result


def _against_rest(equations: Equations, logits: Floats, label: int) -> tuple[Floats, Floats]:
    """A label's logit against the others, and its derivatives in the equations' logits."""
    family = equations.family
    if family.labels == 2:
        return logits[0], np.ones_like(logits)
    own, rest = equations.against_rest(logits, label)
    return own - rest, label_slopes(family, logits, label) / np.exp(rest).clip(min=1e-300)


def contribution_table(
    equations: Equations, values: Values, logits: Floats, numbers: Integers
) -> pl.DataFrame:
    """A row for each of the rows, equations and terms. `numbers` names the rows."""
    encoding = equations.encoding
    if (size := logits.size * encoding.width) > MOST_CONTRIBUTIONS:
        raise LimitError(
            f"These rows have {size:,} products of a column and a coefficient, and the limit is "
            f"{MOST_CONTRIBUTIONS:,}. Give fewer rows at a time."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        products = written_out(equations, values)[:, None] * equations.coefficients
        parts = np.add.reduceat(products, [0, *(effect.columns.start for effect in encoding.effects)], axis=2)
    terms = ["Intercept", *(effect.name for effect in encoding.effects)]
    if values.offset is not None:
        parts = np.dstack([parts, np.broadcast_to(values.offset[:, None], parts.shape[:2])])
        terms.append("offset")
    parts[np.isnan(logits[0])] = np.nan
    if not encoding.intercept:
        parts, terms = parts[..., 1:], terms[1:]
    rows, levels, places = np.indices(parts.shape).reshape(3, -1)
    named = {"level": pl.Series(equations.names).gather(levels)} if len(logits) > 1 else {}
    return frame(
        {
            "row": numbers[rows],
            **named,
            "term": pl.Series(terms).gather(places),
            "contribution": parts.ravel(),
        }
    )


def written_out(equations: Equations, values: Values) -> Floats:
    """A few rows of the design matrix in full, about the equations' centres."""
    encoding, every = equations.encoding, np.arange(values.count)
    result = np.zeros((values.count, encoding.width))
    for slot in encoding.slots(values):
        columns, numbers = slot.entries()
        result[every, columns] += numbers
    for group, members in encoding.groups:
        matrix = values.columns[group.name]
        result[:, members] = matrix.toarray() if is_sparse(matrix) else matrix
    result[:, 0] = 1
    return result - equations.centres
