"""Multiple imputation: chained equations that agree with the formula, and Rubin's rules.

    gaps.py      Which columns have gaps, and what can't be imputed.
    matrix.py    The columns that the imputation models share, kept up to date as gaps are filled.
    draws.py     The regressions, with their parameters drawn afresh.
    proposals.py The candidates for a gap.
    chains.py    The method itself.
    rubin.py     Pooling.
"""
