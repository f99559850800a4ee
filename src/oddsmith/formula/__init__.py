"""From a formula to the frozen encoding of its terms."""
