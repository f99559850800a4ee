"""The design-based covariance of a fit to a survey: by linearisation, or from replicate weights."""
