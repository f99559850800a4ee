"""Ridge, lasso and elastic-net problems."""
