"""The ways of estimating a model. `fit.py` has the interface, and `maximum_likelihood.py` the default."""
