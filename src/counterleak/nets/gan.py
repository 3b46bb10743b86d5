"""Moved to `counterleak.explainers._search.gan`."""

from counterleak.explainers._search.gan import GanTrainingSet, train_generator

__all__ = ["GanTrainingSet", "train_generator"]
