"""The sweep, measures, rules and guarantees. Knows nothing of models."""
