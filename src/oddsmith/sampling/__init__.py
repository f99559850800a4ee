"""How the rows were sampled, and so how they are divided into splits and folds."""
