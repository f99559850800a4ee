"""From scores to a decision: the sweep, measures, rules and guarantees. Knows nothing of models."""
