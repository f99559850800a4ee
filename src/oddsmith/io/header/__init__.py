"""Finds the header and the rows of a sheet or text file that aren't data."""
