"""How far the interactions of ranked pairs are the same thing.

If two columns are near copies, every pair with one has a twin with the other, and only one of the twins is
worth adding. Each pair's table gives every row an effect, and twins' effects are correlated.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from oddsmith.base.arrays import Floats
from oddsmith.engine.engine import Engine
from oddsmith.family.family import Family
from oddsmith.matrix.block import Block
from oddsmith.solve.additive.grid import SIDE
from oddsmith.solve.additive.pair_search import RankedPair
from oddsmith.solve.additive.residuals import uncorrelated_residuals

_SAMPLE_ROWS = 15_000


def effect_correlations(
    engine: Engine, family: Family, parameters: Floats, pairs: Sequence[RankedPair]
) -> Floats:
    """(pairs, pairs), with each row weighted by its information."""
    if engine.rows > 4 * _SAMPLE_ROWS:
        engine = engine.sample(_SAMPLE_ROWS)
    products = engine.reduce(partial(_effect_products, family, parameters, pairs))
    lengths = np.sqrt(products.diagonal().clip(min=1e-300))
    correlations: Floats = products / lengths / lengths[:, None]
    np.fill_diagonal(correlations, 1.0)
    return correlations


def _effect_products(family: Family, parameters: Floats, pairs: Sequence[RankedPair], block: Block) -> Floats:
    _, variances = uncorrelated_residuals(family, parameters, block)
    values = block.values()
    sides = {bins.name: bins for pair in pairs for bins in pair.bins}
    codes = {name: bins.codes(values.columns[name]).astype(np.intp) for name, bins in sides.items()}
    effects = np.empty((len(pairs), *variances.shape))
    for own, pair in zip(effects, pairs, strict=True):
        cells = codes[pair.first] * SIDE + codes[pair.second]
        own[:] = pair.effects.reshape(len(variances), -1).take(cells, axis=1)
    effects *= np.sqrt(variances * block.counts())
    flat = effects.reshape(len(pairs), -1)
    return np.asarray(flat @ flat.T)
