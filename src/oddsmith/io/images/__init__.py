"""Images as a table of pixels."""
