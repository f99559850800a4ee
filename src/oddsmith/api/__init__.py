"""The public functions and classes. No other layer imports them, apart from the commands."""
