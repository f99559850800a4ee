"""From sums over rows to estimates: rank, Newton's method, penalties and separation. Start at `newton.py`."""
