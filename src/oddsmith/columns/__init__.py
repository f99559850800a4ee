"""Typed columns: numbers, dates, levels and missing values."""
