"""Find points near each target that the model decides differently, with predictions alone.

Each search changes one value at a time. The stand-in picks the move that promises most for its
cost, with a taste for features that differs from search to search, and one real prediction shows
how far there is still to go.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.attacks.membership.probe.moves import Moves
from counterleak.core.parallel import chunks
from counterleak.core.profile import duplicate_groups, first_of_each
from counterleak.core.service import REFUSED, Service
from counterleak.core.types import Bools, Floats, Ints

_SEARCHES = 48
SEARCH_CALLS = 96
_VENTURING = 0.75
_MAX_STEPS = 8
# How far past the boundary a search aims, in log-odds.
_DEPTH = 0.1
# Added to every move's cost, so that one decisive move beats many tiny ones.
_STEP_COST = 0.02
_CELLS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Crossings:
    # Each point's target, as a position in the crowd.
    target: Ints
    points: Floats
    # The features that an explainer would change back to return to the target's class.
    revealed: Bools

    @classmethod
    def distinct(cls, found: Sequence[Self]) -> Self:
        target, points, revealed = (
            np.concatenate([getattr(each, name) for each in found])
            for name in ("target", "points", "revealed")
        )
        first = first_of_each(duplicate_groups(np.column_stack([target, points])))
        return cls(target[first], points[first], revealed[first])


def find_crossings(
    service: Service, known_records: KnownRecords, moves: Moves, rng: np.random.Generator
) -> list[Crossings]:
    return [
        _search(
            service, known_records, moves, np.arange(part.start, part.stop).repeat(_SEARCHES), rng
        )
        for part in chunks(
            len(known_records.exposed), _CELLS // (_SEARCHES * known_records.values.shape[1])
        )
    ]


def _search(
    service: Service,
    known_records: KnownRecords,
    moves: Moves,
    exposed: Ints,
    rng: np.random.Generator,
) -> Crossings:
    target = known_records.exposed[exposed]
    points, own = known_records.values[target], known_records.classes[target]
    margin = known_records.margins[target, own]
    # Rare values are the telling ones, so searches favour them, each to its own degree.
    rarity = (0.1 + known_records.surprisal[target]) ** rng.random((len(target), 1))
    taste = (rarity * rng.lognormal(0, 1.75, points.shape)).astype(np.float32)
    promised, gained = np.zeros((2, *points.shape), np.float32)
    crossed, path = np.zeros(len(target), bool), exposed.copy()
    # Some explainers balk at values outside the data, so some searches keep within it.
    ventures = rng.random(len(target)) < _VENTURING

    active, left = np.arange(len(target)), np.full(len(known_records.exposed), SEARCH_CALLS)
    for _ in range(_MAX_STEPS if len(moves.column) else 0):
        # Each step may spend half of a target's remaining calls, on the searches nearest to done.
        turn = pd.Series(margin[active]).groupby(exposed[active]).rank(method="first").to_numpy()
        active = active[2 * turn <= left[exposed[active]]]
        need = (np.maximum(margin[active], 0) + _DEPTH).astype(np.float32)
        move, promise = _best_moves(
            moves, exposed[active], need, taste[active], promised[active], ventures[active]
        )
        active, move, promise = active[promise > 0], move[promise > 0], promise[promise > 0]
        if not len(active):
            break
        column = moves.column[move]
        points[active, column] = moves.value[move]
        promised[active, column] += promise
        # Searches often take the same first steps, and a point is asked about once.
        path[active] = pd.factorize(path[active] * len(moves.column) + move)[0]
        asked = active[first_of_each(path[active])]
        left -= np.bincount(exposed[asked], minlength=len(left))
        seen = service.predict(known_records.profile.decode(points[asked])).take(path[active])
        reached = known_records.margins_of(seen.probabilities)[np.arange(len(active)), own[active]]
        gained[active, column] += margin[active] - reached
        margin[active] = reached
        crossed[active] = (seen.classes != own[active]) & (seen.classes != REFUSED)
        active = active[seen.classes == own[active]]
    return Crossings(target[crossed], points[crossed], _undone(gained[crossed], -margin[crossed]))


def _best_moves(
    moves: Moves, exposed: Ints, need: Floats, taste: Floats, promised: Floats, ventures: Bools
) -> tuple[Ints, Floats]:
    """Each search's next move, and the fall in margin that it promises beyond earlier ones."""
    best, promise = np.zeros(len(exposed), int), np.zeros(len(exposed))
    for part in chunks(len(exposed), _CELLS // len(moves.column)):
        gain = moves.gain[exposed[part]] - promised[part][:, moves.column]
        gain[np.ix_(~ventures[part], moves.is_outside)] = 0
        merit = np.minimum(gain, need[part, None]) * taste[part][:, moves.column]
        best[part] = (merit / (moves.cost[exposed[part]] + _STEP_COST)).argmax(axis=1)
        promise[part] = gain[np.arange(len(gain)), best[part]]
    return best, promise


def _undone(gains: Floats, depth: Floats) -> Bools:
    """Undo the largest gains first, as NICE does, until the depth is made up."""
    order = np.argsort(-gains, axis=1, kind="stable")
    ranked = np.take_along_axis(gains, order, axis=1)
    needed = (ranked > 0) & (ranked.cumsum(axis=1) - ranked <= np.maximum(depth, 0)[:, None])
    undone = np.zeros(gains.shape, bool)
    np.put_along_axis(undone, order, needed, axis=1)
    return undone
