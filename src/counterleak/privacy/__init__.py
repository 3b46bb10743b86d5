"""Differential privacy: the accountant, the mechanisms, and a synthetic table made with them."""
