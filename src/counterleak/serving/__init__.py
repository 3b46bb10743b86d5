"""Services: what an outsider can call."""
