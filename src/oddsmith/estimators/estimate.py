"""Temporary: the old entry, until its callers use `estimator_for(penalty).fit(engine, family)`."""

from typing import Literal

from oddsmith.engine.engine import Engine
from oddsmith.estimators import fit
from oddsmith.estimators.choose import estimator_for
from oddsmith.family.family import Family
from oddsmith.solve.penalised.penalties import ElasticNet

Penalty = ElasticNet | Literal["firth"] | None


def estimate(engine: Engine, family: Family, penalty: Penalty) -> fit.Fit:
    """The old entry."""
    return estimator_for(penalty).fit(engine, family)
