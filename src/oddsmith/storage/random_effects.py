"""A mixed model's random effects, to and from the structures of its file."""

import numpy as np

from oddsmith.formula.encoding import Encoding, RandomTerm
from oddsmith.inference.random_effects import RandomEffects, TermEffects
from oddsmith.storage.checks import require
from oddsmith.storage.schema import StoredEffects

# Far beyond anything that a fit can produce.
_LARGEST_NUMBER = 1e300
# Rounding may take an eigenvalue of the effects' correlations this far below zero.
_ROUNDING = 1e-9


def stored_effects(random: RandomEffects | None) -> tuple[StoredEffects, ...]:
    """What the file holds for each random term."""
    if random is None:
        return ()
    return tuple(
        StoredEffects(
            covariance=[row[: index + 1].tolist() for index, row in enumerate(each.covariance)],
            effects=each.effects.T.tolist(),
            std_errors=each.std_errors.T.tolist(),
            weights=each.weights.tolist(),
        )
        for each in random.terms
    )


def random_effects_of(stored: tuple[StoredEffects, ...], encoding: Encoding) -> RandomEffects | None:
    """The effects in a file. Raises a `ValueError` if no fit of these terms could have given them."""
    require(len(stored) == len(encoding.random_terms), "random effects")
    if not stored:
        return None
    return RandomEffects(tuple(map(_term_effects, stored, encoding.random_terms)))


def _term_effects(stored: StoredEffects, term: RandomTerm) -> TermEffects:
    part = f"random effects for {term.name:.60}"
    groups = term.grouping.count
    require(list(map(len, stored.covariance)) == list(range(1, term.width + 1)), part)
    for columns in (stored.effects, stored.std_errors):
        require(list(map(len, columns)) == [groups] * term.width, part)
    require(len(stored.weights) == groups and min(stored.weights) >= 0, part)

    covariance = np.empty((term.width, term.width))
    for index, row in enumerate(stored.covariance):
        covariance[index, : index + 1] = row
        covariance[: index + 1, index] = row
    effects = np.array(stored.effects).T
    std_errors = np.array(stored.std_errors).T
    require(all(np.abs(each).max() <= _LARGEST_NUMBER for each in (covariance, effects, std_errors)), part)
    require(std_errors.min() >= 0 and covariance.diagonal().min() >= 0, part)
    scales = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))
    with np.errstate(over="ignore"):
        correlations = covariance / scales / scales[:, None]
    require(np.isfinite(correlations).all() and np.linalg.eigvalsh(correlations).min() >= -_ROUNDING, part)
    return TermEffects(term, covariance, effects, std_errors, np.array(stored.weights))
