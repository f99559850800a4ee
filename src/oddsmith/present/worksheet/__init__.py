"""A worksheet that teaches thresholds. `page.py` writes it, and each of its four parts has a module."""
