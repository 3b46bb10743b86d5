"""The explainers with a differential privacy guarantee, and their saved form."""
