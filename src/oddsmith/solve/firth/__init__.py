"""Firth's penalised likelihood, for binary logistic regression alone."""
