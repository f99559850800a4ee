"""`path`: from a table to its estimates at many strengths of a penalty."""

from typing import Any, Unpack

from oddsmith.base.errors import FitError
from oddsmith.base.keywords import checks_keywords
from oddsmith.base.words import option
from oddsmith.dataset.access import SourceOptions, with_labels
from oddsmith.estimators.choose import path_penalty
from oddsmith.family.choose import link_named
from oddsmith.model.paths import PenaltyPath, path_shares, trace_path
from oddsmith.prepare.spec import FitSpec
from oddsmith.prepare.steps import prepare
from oddsmith.prepare.study import refuse_groups
from oddsmith.solve.penalised.penalties import ElasticNet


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
    cluster: Any = None,
    offset: str | None = None,
    missing: str = "drop",
    split: Any = None,
    seed: int = 0,
    **reading: Unpack[SourceOptions],
) -> PenaltyPath:
    """Fit the training rows at `count` strengths, evenly spaced on a log scale. Other arguments are `fit`'s.

    Args:
        penalty: "lasso", "ridge", "elastic-net", or a `Lasso`, `Ridge` or `ElasticNet` without a strength.
        smallest: The last strength as a share of the first, which for a lasso is the least that zeroes
            every slope. By default 0.01, or 0.00001 for ridge.
    """
    elastic_net = path_penalty(penalty)
    shares = path_shares(elastic_net, count, smallest)
    data, target = with_labels(data, target)
    spec = FitSpec(target, event, ordered, weights, offset, missing, split, seed, cluster)
    link_function = link_named(link)
    if spec.imputation is not None:
        raise FitError(
            "A penalty's path has no standard errors for imputation to pool. "
            f"To keep the incomplete rows, use {option('missing', 'indicator')}."
        )

    prepared = prepare(spec.open(data, reading), spec)
    refuse_groups(prepared.partitions.plan.formula, "A penalty's path")
    return trace_path(prepared, prepared.family(link_function), elastic_net, shares)
