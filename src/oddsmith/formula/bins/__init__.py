"""`bins(x)`: a column cut into a few bins, as on a scorecard. estimators/bins finds them."""
