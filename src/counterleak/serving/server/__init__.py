"""A service behind HTTP, in KServe's V1 protocol."""
