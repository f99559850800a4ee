"""A model's tests, intervals and diagnostics.

Each function checks that the model's fit allows its statistic, finds what the statistic needs, and hands that
to `inference`, which does the arithmetic.
"""

from oddsmith.model.statistics.diagnostics import (
    hosmer_lemeshow,
    lack_of_fit,
    proportional_odds,
    residuals,
    variance_inflation,
)
from oddsmith.model.statistics.effects import (
    completed_tables,
    contributions,
    inverse_predict,
    marginal_effects,
    risks,
)
from oddsmith.model.statistics.estimates import (
    coefficients,
    contrast,
    covariance,
    odds_ratios,
    ratios_beside_tests,
)
from oddsmith.model.statistics.uncertainty import default_interval

__all__ = [
    "coefficients",
    "completed_tables",
    "contrast",
    "contributions",
    "covariance",
    "default_interval",
    "hosmer_lemeshow",
    "inverse_predict",
    "lack_of_fit",
    "marginal_effects",
    "odds_ratios",
    "proportional_odds",
    "ratios_beside_tests",
    "residuals",
    "risks",
    "variance_inflation",
]
