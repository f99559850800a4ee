"""Compiled products with A = ZL, whose rows each have a few `loadings` at the pattern's `places`."""

from oddsmith.base.arrays import Floats, Integers
from oddsmith.base.compiled import compiled


@compiled
def add_times(places: Integers, loadings: Floats, effects: Floats, result: Floats) -> None:
    """Add A u to `result`."""
    for row in range(len(places)):
        total = result[row]
        for which in range(places.shape[1]):
            total += loadings[row, which] * effects[places[row, which]]
        result[row] = total


@compiled
def add_transposed_times(places: Integers, loadings: Floats, vector: Floats, result: Floats) -> None:
    """Add A'v to `result`."""
    for row in range(len(places)):
        for which in range(places.shape[1]):
            result[places[row, which]] += loadings[row, which] * vector[row]


@compiled
def add_gram(slots: Integers, loadings: Floats, weights: Floats, entries: Floats) -> None:
    """Add A'WA to `entries`."""
    for row in range(len(slots)):
        pair = 0
        for first in range(loadings.shape[1]):
            weighted = weights[row] * loadings[row, first]
            for second in range(first + 1):
                entries[slots[row, pair]] += weighted * loadings[row, second]
                pair += 1


@compiled
def spread(slots: Integers, loadings: Floats, inverse: Floats, solved: Floats, variances: Floats) -> None:
    """For each row a: H⁻¹a at the row's own effects, into `solved`, and a'H⁻¹a, into `variances`."""
    for row in range(len(slots)):
        pair = 0
        for first in range(loadings.shape[1]):
            total = 0.0
            for second in range(first):
                entry = inverse[slots[row, pair]]
                total += entry * loadings[row, second]
                solved[row, second] += entry * loadings[row, first]
                pair += 1
            solved[row, first] = total + inverse[slots[row, pair]] * loadings[row, first]
            pair += 1
        total = 0.0
        for which in range(loadings.shape[1]):
            total += solved[row, which] * loadings[row, which]
        variances[row] = total


@compiled
def loading_gradients(
    places: Integers,
    modes: Floats,
    adjoint: Floats,
    residuals: Floats,
    first: Floats,
    second: Floats,
    solved: Floats,
) -> None:
    """Turn `solved` into the loss's derivative in each loading: e u - r v + w H⁻¹a, as `batch` derives."""
    for row in range(len(places)):
        for which in range(places.shape[1]):
            place = places[row, which]
            direct = residuals[row] * modes[place] - first[row] * adjoint[place]
            solved[row, which] = direct + second[row] * solved[row, which]
