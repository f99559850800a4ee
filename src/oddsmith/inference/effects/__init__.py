"""What a change in a column does: odds ratios, marginal effects and inverse prediction."""
