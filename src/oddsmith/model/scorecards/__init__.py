"""Scorecards: a binned model's table, and the model that its rounded points define."""
