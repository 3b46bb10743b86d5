"""Counterfactual explainers. Each is one file, and one line in `EXPLAINERS`."""

from counterleak.explainers.base import Explainer
from counterleak.explainers.countergan import CounteRGan
from counterleak.explainers.dice_gradient import DiceGradient
from counterleak.explainers.dice_kdtree import DiceKdTree
from counterleak.explainers.nice import Nice
from counterleak.explainers.results import Explanations
from counterleak.explainers.scfe import Scfe

__all__ = [
    "EXPLAINERS",
    "CounteRGan",
    "DiceGradient",
    "DiceKdTree",
    "Explainer",
    "Explanations",
    "Nice",
    "Scfe",
]

EXPLAINERS: dict[str, type[Explainer]] = {
    kind.name: kind for kind in (Nice, DiceKdTree, DiceGradient, Scfe, CounteRGan)
}
