"""Confidence intervals and hypothesis tests, independent of any attack."""
