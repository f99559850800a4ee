"""Sums a function over row blocks."""
