"""The kinds of variable that terms are made of."""
