"""The outcome's labels: which there are, and their order."""
