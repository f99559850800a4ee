"""Rules that choose a threshold, and their guarantees."""
