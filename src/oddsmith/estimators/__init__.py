"""The ways of estimating a model. Start at `fit.py` for the interface, and `maximum_likelihood.py` for the default."""
