"""The penalised terms that `s()` and `pairs()` ask for: curves, shrunk factors and pairs.

Each is a table of coefficients with one axis or two, in which a row is placed by interpolation. Start at
`axes.py`.
"""
