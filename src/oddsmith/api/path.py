"""`path`: from a table to its estimates at many strengths of a penalty."""

from typing import Any, Unpack

import numpy as np

from oddsmith.api.fit import family_of_rows, open_rows, read_penalty
from oddsmith.base.arguments import share, whole_number
from oddsmith.base.errors import DataError, LimitError
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.progress import announce
from oddsmith.base.threads import own_threads
from oddsmith.dataset.access import SourceOptions
from oddsmith.family.choose import link_named
from oddsmith.model.paths import PenaltyPath
from oddsmith.prepare.plan import FitSpec
from oddsmith.solve.penalised.path import Shrinkage
from oddsmith.solve.penalised.penalties import ElasticNet

MOST_STRENGTHS = 10_000
MOST_ESTIMATES = 500_000_000


@checks_keywords
def path(
    data: Any,
    target: Any,
    *,
    penalty: str | ElasticNet = "lasso",
    count: int = 100,
    smallest: float | None = None,
    event: Any = None,
    ordered: Any = None,
    link: str = "logit",
    weights: Any = None,
    offset: str | None = None,
    missing: str = "drop",
    split: Any = None,
    seed: int = 0,
    **reading: Unpack[SourceOptions],
) -> PenaltyPath:
    """Fit the training rows at `count` strengths, evenly spaced on a log scale. Other arguments are `fit`'s.

    penalty: "lasso", "ridge", "elastic-net", or a `Lasso`, `Ridge` or `ElasticNet` without a strength.
    smallest: the last strength as a share of the first, which for a lasso is the least that zeroes every
        slope. By default 0.01, or 0.00001 for ridge.
    """
    chosen = read_penalty(penalty)
    if not isinstance(chosen, ElasticNet) or chosen.strength is not None:
        raise DataError(
            f"The penalty is {penalty!r:.60}, and a path needs one whose strength it can vary. "
            'Use "lasso", "ridge" or "elastic-net", or leave out the strength.'
        )
    smallest = (0.01 if chosen.mix else 1e-5) if smallest is None else share(smallest, "smallest", 0.01)
    shares = np.geomspace(1, smallest, whole_number(count, "count", 1, MOST_STRENGTHS))
    spec = FitSpec(target, event, ordered, weights, offset, missing, split, seed)
    chosen_link = link_named(link)
    rows = open_rows(data, spec, reading)
    family = family_of_rows(rows, chosen_link)
    if (size := count * family.layout.size) > MOST_ESTIMATES:
        raise LimitError(
            f"The path has {size:,} estimates, and the limit is {MOST_ESTIMATES:,}. Lower count."
        )
    announce("Tracing the penalty's path")
    with own_threads():
        shrinkage = Shrinkage.of(rows.engine, family, chosen)
        strengths = shrinkage.strongest * shares
        return PenaltyPath.of(rows, shrinkage, strengths, shrinkage.path(strengths, shrinkage.path_precision))
