"""Standard errors for rows that come in clusters. Start with `bias_reduced`, which has the method."""
