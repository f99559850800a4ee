"""A model that pools the fits to several imputed tables. `fitting.py` makes one."""
