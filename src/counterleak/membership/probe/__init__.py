"""The probe: ask for the counterfactual of a point just across the boundary from the target.

If the target is a training row, it is that point's nearest neighbour with the wanted outcome, so an
instance-based explainer answers with the target's own values. The attack finds many such points
with predictions alone, spends its few explanations on the most telling, and weighs the answers.
"""

import numpy as np

from counterleak.core.outsider import Outsider, People
from counterleak.core.types import Floats
from counterleak.membership.probe.crossings import find_crossings
from counterleak.membership.probe.crowd import Crowd
from counterleak.membership.probe.evidence import choose, weigh
from counterleak.membership.probe.moves import measure_moves

NAMES = ()
EXPLANATIONS_PER_TARGET = 4


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """The log-odds that the answers add. A target that cannot be probed scores 0."""
    crowd = Crowd(outsider, targets)
    if not len(crowd.exposed):
        return np.zeros(len(targets))
    moves = measure_moves(outsider.service, crowd, rng)
    crossings = find_crossings(outsider.service, crowd, moves, rng)
    chosen = choose(crowd, crossings, EXPLANATIONS_PER_TARGET)
    answers = outsider.service.explain(crowd.profile.decode(chosen.points))
    return weigh(crowd, chosen, answers)[: len(targets)]
