"""Call the user's own running endpoint, so that it can be audited like a local service."""
