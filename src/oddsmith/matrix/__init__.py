"""The design matrix in blocks of rows, and its products."""
