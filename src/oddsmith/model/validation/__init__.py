"""Internal validation: how much a model flatters itself on its own rows, by the bootstrap."""
