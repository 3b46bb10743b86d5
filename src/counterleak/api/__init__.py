"""The public functions. The command line calls these and adds nothing but printing."""

from counterleak.api.auditing import audit

__all__ = ["audit"]
