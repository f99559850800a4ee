"""From a Dataset to the training rows of a design matrix. Start at `steps.prepare`."""
