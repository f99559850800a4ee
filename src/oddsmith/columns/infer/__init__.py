"""Infers what each column holds: numbers, times, true or false, levels or identifiers."""
