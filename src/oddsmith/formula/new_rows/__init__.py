"""Reads new rows by a model's own encoding."""
