import numpy as np
import pytest
from scipy.special import expit

from oddsmith import scores


@pytest.fixture
def five():
    return scores([0, 0, 1, 1, 1], logit=[-2, -0.5, 0, 0.5, 2])


@pytest.fixture
def draw():
    """Labels and calibrated logits, rounded to `decimals` for ties."""

    def labels_and_logits(rows, seed=0, decimals=12):
        generator = np.random.default_rng(seed)
        logits = generator.normal(-0.7, 1.6, rows).round(decimals)
        return (generator.random(rows) < expit(logits)).astype(int), logits

    return labels_and_logits
