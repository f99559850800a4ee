"""Multiple imputation: chained equations that agree with the formula, and Rubin's rules.

Start at `chains.py`, which has the method. `gaps.py` finds what is to be imputed, and `rubin.py` pools.
"""
