"""Reads the cells of rows that are to be scored, each by itself, as the kind that the model stores."""
