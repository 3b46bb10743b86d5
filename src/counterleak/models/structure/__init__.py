"""Read the structure of a model, so that it can be evaluated without calling it."""
