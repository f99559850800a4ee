"""The estimator for formulas with `s()` or `pairs()`. Start at `estimator.py`."""
