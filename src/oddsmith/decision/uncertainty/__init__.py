"""Intervals and tests for the measures of a set of scores."""
