"""Laplace's approximation of the marginal likelihood, for correlated, nested and crossed effects."""
