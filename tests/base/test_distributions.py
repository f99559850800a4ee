"""Tails that are worked out without SciPy, beside SciPy's."""

import numpy as np
import pytest
from scipy import stats

from oddsmith.base.distributions import binomial_cdf


@pytest.mark.parametrize("trials", [1, 2, 29, 1_000, 10_000, 10_001, 10**9])
@pytest.mark.parametrize("chance", [0, 1e-9, 0.01, 0.5, 0.9, 1])
def test_the_binomial_tail_keeps_its_digits(trials, chance):
    spread = np.sqrt(trials * chance * (1 - chance)) + 1
    counts = np.clip(trials * chance + spread * np.array([-20, -3, -1, 0, 1, 8]), 0, trials).astype(int)
    found = [binomial_cdf(count, trials, chance) for count in counts]
    assert found == pytest.approx(stats.binom.cdf(counts, trials, chance), rel=1e-10, abs=0)
