"""Estimates as dots on their intervals: the forest plot of changes, and the caterpillar plot of groups."""
