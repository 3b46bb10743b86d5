"""Attacks, and the outsider that is all they are given."""
