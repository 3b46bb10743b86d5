"""Notices: each rejected person's decision, reasons and way out, in plain language."""
