"""Spend the explain calls, one round at a time, on the crossings that promise most.

A crossing is worth its exposure times the surprisal of what it would reveal. Each round also shows
which moves the explainer takes back: it may hold a feature frozen, or refuse a value outside the
data. Later rounds avoid those.
"""

import numpy as np

from counterleak.attacks.membership.probe.crossings import Crossings
from counterleak.attacks.membership.probe.evidence import Replies, coincidence, exposures
from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.attacks.membership.units import single
from counterleak.core.profile import first_of_each, same
from counterleak.core.service import Service


def ask(
    service: Service, known_records: KnownRecords, crossings: Crossings, rounds: int
) -> Replies:
    """At most one call per target and round. Revealing a feature again is worth half as much."""
    target, points, revealed = crossings.target, crossings.points, crossings.revealed
    exposure, rivals = exposures(known_records, target, points)
    worth = exposure * -np.log(coincidence(known_records, target, rivals, revealed))
    # A kind of move is a column, and whether the value lies outside the data.
    kinds = 2 * np.arange(points.shape[1], dtype=np.int16) + known_records.is_outside(points)
    tried, taken_back = np.ones((2, 2 * points.shape[1]))
    times_revealed = np.zeros(known_records.values.shape, np.int8)
    left, calls, found = np.arange(len(target)), [], []
    for _ in range(rounds):
        shown = revealed[left]
        repeats = (times_revealed[target[left]] * shown).sum(axis=1) / np.maximum(
            shown.sum(axis=1), 1
        )
        reliability = np.min((taken_back / tried)[kinds[left]], axis=1, where=shown, initial=1.0)
        ranked = left[np.argsort(-worth[left] * reliability * 0.5**repeats, kind="stable")]
        best = ranked[first_of_each(target[ranked])]
        left = np.setdiff1d(left, best)

        answers = service.explain(known_records.profile.decode(points[best]))
        calls.append(best[answers.answered])
        found.append(known_records.profile.encode(answers.counterfactuals))
        returned = np.zeros((len(best), points.shape[1]), bool)
        changed = ~same(single(found[-1]), single(points[calls[-1]]))
        returned[answers.answered] = changed & ~known_records.is_outside(found[-1])
        tried += np.bincount(kinds[best][revealed[best]], minlength=len(tried))
        taken_back += np.bincount(kinds[best][revealed[best] & returned], minlength=len(tried))
        times_revealed[target[best]] += revealed[best]
    call = np.concatenate(calls)
    return Replies(
        call, target[call], points[call], np.concatenate(found), exposure[call], rivals[call]
    )
