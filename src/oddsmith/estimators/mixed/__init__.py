"""Mixed models: the estimator, what its fits hold, and the variances' intervals."""
