"""Serve predictions and explanations over HTTP, in KServe's V1 protocol."""
