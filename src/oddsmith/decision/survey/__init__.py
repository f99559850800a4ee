"""Design-based variances: of totals over strata and clusters, or over replicate weights."""
