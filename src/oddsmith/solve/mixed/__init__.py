"""Mixed models: the likelihood with the groups' effects integrated out, and the search for its maximum."""
