"""The one way from a command's arguments to its table, model, explainer and service."""
