"""Membership inference and model extraction attacks, and the outsider's view that they get."""
