"""Reading a model term by term."""
