"""The probe attack: request the counterfactual of a point just across the boundary from a target.

If the target is a member, it is that point's nearest training row with the desired outcome, so an
instance-based explainer answers with the target's own values. The attack finds many such points
with predictions alone, requests explanations for the most informative ones, and scores how well the
answers match the target.
"""

import numpy as np

from counterleak.attacks.membership.probe.crossings import (
    SEARCH_CALLS,
    SHARED_MOVE_CALLS,
    Crossings,
    find_crossings,
    find_shared_moves,
)
from counterleak.attacks.membership.probe.evidence import (
    blended,
    exact,
    nudged,
    request_explanations,
)
from counterleak.attacks.membership.probe.moves import KnownRecords, measure_moves, most_move_calls
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.types import Floats

EXPLANATIONS_PER_TARGET = 4
# Each way to score the same answers, with the score of a target that got no answer.
_WEIGHINGS = {
    "probe": (exact, 0.0),
    "probe_nudged": (nudged, np.nan),
    "probe_blended": (blended, np.nan),
}
NAMES = tuple(_WEIGHINGS)


def most_calls(targets: int, reference: int, features: int) -> int:
    """Return an upper bound on the number of calls that `score` makes."""
    each = 1 + SEARCH_CALLS + SHARED_MOVE_CALLS + EXPLANATIONS_PER_TARGET
    return int(each * targets) + reference + most_move_calls(targets, features)


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> dict[str, Floats]:
    """Return the scores for exact, nudged and blended copies of each target."""
    known = KnownRecords(outsider, targets)
    if not len(known.exposed):
        return dict.fromkeys(NAMES, np.zeros(len(targets)))
    moves = measure_moves(outsider.service, known, rng)
    crossings = Crossings.distinct(
        [
            *find_crossings(outsider.service, known, moves, rng),
            *find_shared_moves(outsider.service, known, moves, rng),
        ]
    )
    replies = request_explanations(outsider.service, known, crossings, EXPLANATIONS_PER_TARGET)
    return {
        name: weighing(known, replies).reindex(range(len(targets)), fill_value=blank).to_numpy()
        for name, (weighing, blank) in _WEIGHINGS.items()
    }
