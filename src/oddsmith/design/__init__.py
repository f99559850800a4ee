"""A formula to a frozen encoding; the encoding to row blocks and their products."""
