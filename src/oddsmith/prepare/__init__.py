"""From a dataset to training rows that are ready to fit."""
