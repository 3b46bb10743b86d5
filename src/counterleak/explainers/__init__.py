"""Counterfactual explainers. Each is one file, and one line in `EXPLAINERS`."""

from counterleak.explainers.base import Explainer, Explanations
from counterleak.explainers.dice_kdtree import DiceKdTree
from counterleak.explainers.nice import Nice

__all__ = ["EXPLAINERS", "DiceKdTree", "Explainer", "Explanations", "Nice"]

EXPLAINERS: dict[str, type[Explainer]] = {kind.name: kind for kind in (Nice, DiceKdTree)}
