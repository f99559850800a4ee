"""Finds the bins of a scorecard from the outcome, fits them, and rounds the fit to whole points."""
