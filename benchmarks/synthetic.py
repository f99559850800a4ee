"""Seeded inputs. Columns are correlated, uncentred, and span three orders of magnitude."""

import numpy as np
from scipy.special import expit

BLOCK_CELLS = 1 << 18


def matrix_and_signal(rows, columns, *, signals=1, dtype=np.float64, order="C", seed=0, batch=0):
    """A matrix, and `signals` linear functions of it with variance near 1.

    Made a block at a time, so that it costs little memory beyond its own.
    """
    random = np.random.default_rng(seed)
    scale = random.permutation(np.logspace(-1, 2, columns))
    centre = random.uniform(-3, 3, columns) * scale
    if np.dtype(dtype) == np.uint8:
        scale, centre = random.uniform(2, 20, columns), random.uniform(100, 150, columns)
    slopes = random.normal(size=(columns, signals)) / np.sqrt(columns)
    matrix, signal = np.empty((rows, columns), dtype, order), np.empty((rows, signals))
    step = max(1, BLOCK_CELLS // columns)
    if batch:  # Other rows from the same population.
        random = np.random.default_rng([seed, 3, batch])
    for start in range(0, rows, step):
        noise = random.standard_normal((min(step, rows - start), columns + 2), dtype=np.float32)
        # Every pair shares one factor, and neighbours share another: correlations of 0.3 and 0.6.
        standard = 0.55 * noise[:, :1] + 0.72 * noise[:, 1:-1] + 0.42 * noise[:, 2:]
        matrix[start : start + step] = standard * scale + centre
        signal[start : start + step] = standard @ slopes
    return matrix, signal


def labels(logit, seed=0):
    return (np.random.default_rng([seed, 1]).random(len(logit)) < expit(logit)).astype(np.int64)


def binary(rows, columns, *, intercept=-1.0, seed=0, **layout):
    matrix, signal = matrix_and_signal(rows, columns, seed=seed, **layout)
    return matrix, labels(intercept + 1.5 * signal[:, 0], seed)


def multinomial(rows, columns, label_count, *, seed=0):
    matrix, signal = matrix_and_signal(rows, columns, signals=label_count, seed=seed)
    noise = np.random.default_rng([seed, 1]).gumbel(size=signal.shape)
    return matrix, np.argmax(signal + np.linspace(0, -1, label_count) + noise, axis=1)


def frame(rows, numbers, level_counts=(), *, seed=0):
    """A pandas frame: numbers x1..., categoricals f1... with uneven levels, and the label y."""
    import pandas as pd

    matrix, signal = matrix_and_signal(rows, numbers, seed=seed)
    table = pd.DataFrame(matrix, columns=[f"x{number + 1}" for number in range(numbers)])
    logit = signal[:, 0] - 1
    random = np.random.default_rng([seed, 2])
    for number, count in enumerate(level_counts, start=1):
        shares = np.arange(1, count + 1) ** -0.5
        codes = random.choice(count, rows, p=shares / shares.sum())
        table[f"f{number}"] = pd.Categorical.from_codes(codes, [f"level{code:05}" for code in range(count)])
        logit += random.normal(scale=0.4, size=count)[codes]
    table["y"] = labels(logit, seed)
    return table


def sparse(rows, columns, draws, *, seed=0):
    """Counts like those of words in documents: a column's frequency falls as one over its rank."""
    from scipy.sparse import csr_array

    random = np.random.default_rng(seed)
    indices = ((columns + 1.0) ** random.random(rows * draws)).astype(np.int32) - 1
    starts = np.arange(0, rows * draws + 1, draws, dtype=np.int32)
    matrix = csr_array((np.ones(rows * draws), indices, starts), shape=(rows, columns))
    matrix.sum_duplicates()
    signal = matrix @ random.normal(size=columns)
    return matrix, labels(2 * (signal - signal.mean()) / signal.std() - 1, seed)
