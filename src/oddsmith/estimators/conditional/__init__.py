"""Conditional logistic regression: the estimator, and the notes on matched sets."""
