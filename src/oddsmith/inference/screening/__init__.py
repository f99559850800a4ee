"""Each column on its own: its strength, and whether it leaks the outcome."""
