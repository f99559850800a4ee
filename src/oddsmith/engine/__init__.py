"""Sums a function over the blocks of the training rows, wherever they are held."""
