"""One module for each command, with a `run` that takes its options. `cli/catalogue.py` lists them."""
