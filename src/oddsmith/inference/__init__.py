"""What a fit says about its coefficients and its rows: tests, intervals, effects and diagnostics.

Start at `equations`, which holds a fitted model, and `wald`, which all tables of estimates are made from.
`model.statistics` chooses among the methods here, by what a model's fit allows.
"""
