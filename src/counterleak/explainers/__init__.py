"""The counterfactual explainers. To add one, write its file and list it in `EXPLAINERS`."""

from counterleak.explainers.base import Explainer
from counterleak.explainers.countergan import CounteRGan, CounteRGanNoisy
from counterleak.explainers.dice_gradient import DiceGradient
from counterleak.explainers.dice_kdtree import DiceKdTree
from counterleak.explainers.nice import Nice
from counterleak.explainers.optimal import Optimal
from counterleak.explainers.private.countergan import CounteRGanDp
from counterleak.explainers.private.nice import PrivateNice
from counterleak.explainers.private.recourse import Recourse
from counterleak.explainers.private.saving import load
from counterleak.explainers.prototypes import Prototypes
from counterleak.explainers.results import Explanations
from counterleak.explainers.scfe import Scfe

__all__ = [
    "EXPLAINERS",
    "CounteRGan",
    "CounteRGanDp",
    "CounteRGanNoisy",
    "DiceGradient",
    "DiceKdTree",
    "Explainer",
    "Explanations",
    "Nice",
    "Optimal",
    "PrivateNice",
    "Prototypes",
    "Recourse",
    "Scfe",
    "load",
]

EXPLAINERS: dict[str, type[Explainer]] = {
    kind.name: kind
    for kind in (
        Nice,
        DiceKdTree,
        DiceGradient,
        Scfe,
        Optimal,
        CounteRGan,
        CounteRGanNoisy,
        CounteRGanDp,
        Prototypes,
        PrivateNice,
        Recourse,
    )
}
