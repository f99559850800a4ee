"""What an additive model says: the shape of each term, its degrees of freedom, and its test."""
