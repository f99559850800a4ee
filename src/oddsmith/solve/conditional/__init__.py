"""The conditional likelihood of matched sets: its rows, its sums, and the search for separation."""
