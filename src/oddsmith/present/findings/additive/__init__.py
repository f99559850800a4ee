"""The findings about an additive model."""
