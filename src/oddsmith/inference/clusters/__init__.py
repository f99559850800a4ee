"""Standard errors for rows that come in clusters. `bias_reduced` has the method, and is the place to start."""
