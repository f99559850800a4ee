"""Fitting, the immutable Model, its file and its exports."""
