"""The probe: ask for the counterfactual of a point just across the boundary from the target.

If the target is a training row, it is that point's nearest neighbour with the wanted outcome, so an
instance-based explainer answers with the target's own values. The attack finds many such points
with predictions alone, spends its few explanations on the most telling, and weighs the answers.
"""

import numpy as np

from counterleak.attacks.membership.probe.approximate_matches import blended, nudged
from counterleak.attacks.membership.probe.crossings import SEARCH_CALLS, Crossings, find_crossings
from counterleak.attacks.membership.probe.evidence import weigh
from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.attacks.membership.probe.moves import measure_moves, most_move_calls
from counterleak.attacks.membership.probe.questions import ask
from counterleak.attacks.membership.probe.shared_moves import LEAP_CALLS, find_leaps
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.types import Floats

EXPLANATIONS_PER_TARGET = 4
# Each way of weighing the same answers, with the score of a target that got none.
_WEIGHINGS = {
    "probe": (weigh, 0.0),
    "probe_nudged": (nudged, np.nan),
    "probe_blended": (blended, np.nan),
}
NAMES = tuple(_WEIGHINGS)


def most_calls(targets: int, reference: int, features: int) -> int:
    each = 1 + SEARCH_CALLS + LEAP_CALLS + EXPLANATIONS_PER_TARGET
    return int(each * targets) + reference + most_move_calls(targets, features)


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> dict[str, Floats]:
    known_records = KnownRecords(outsider, targets)
    if not len(known_records.exposed):
        return dict.fromkeys(NAMES, np.zeros(len(targets)))
    moves = measure_moves(outsider.service, known_records, rng)
    crossings = Crossings.distinct(
        [
            *find_crossings(outsider.service, known_records, moves, rng),
            *find_leaps(outsider.service, known_records, moves, rng),
        ]
    )
    replies = ask(outsider.service, known_records, crossings, EXPLANATIONS_PER_TARGET)
    return {
        name: weighing(known_records, replies)
        .reindex(range(len(targets)), fill_value=blank)
        .to_numpy()
        for name, (weighing, blank) in _WEIGHINGS.items()
    }
