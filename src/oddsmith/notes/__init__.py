"""What a user must know about a result. Each kind of note holds its facts and words them."""
