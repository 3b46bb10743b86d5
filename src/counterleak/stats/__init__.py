"""Intervals and tests. Nothing here knows about attacks."""
