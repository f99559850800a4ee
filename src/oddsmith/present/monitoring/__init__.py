"""What monitoring found: in words, in charts and as a page."""
