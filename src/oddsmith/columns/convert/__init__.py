"""Converts the frames, columns and objects of other libraries to Polars."""
