"""The owner's own running service, as a service that can be audited."""
