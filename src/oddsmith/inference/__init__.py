"""Tests, intervals, odds ratios, diagnostics and selection."""
