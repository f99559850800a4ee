"""Detects separation, and finds the limit of the estimates under it."""
