"""Penalised curves: their smoothness, their constraints, and the search for pairs."""
