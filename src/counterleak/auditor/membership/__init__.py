"""The membership check: whether the answers reveal who is in the training data."""
