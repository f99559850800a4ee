"""Files, frames and images to typed columns; splits."""
