"""How rows were sampled: weights, subjects and time, and the splits and folds that respect them."""
