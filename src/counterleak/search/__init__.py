"""Nearest rows, and the greedy walk from one row towards another."""
