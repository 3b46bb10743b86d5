"""Moved to `counterleak.privacy.dp_sgd`."""

from counterleak.privacy.dp_sgd import fit_privately

__all__ = ["fit_privately"]
