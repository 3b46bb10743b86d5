"""Find crossings, which are points near a target that the model puts in another class.

Two methods are used, and both need predictions only. A greedy search changes one value at a time.
It picks the move with the best expected gain for its cost, with random preferences among the
features, and then one real prediction shows how far the boundary still is.

Where one class is rare, most targets lie far from it, and each single move towards it also leads
towards other records. Moves into empty regions cost nothing, and a network often changes its class
under several of them at once. The additive surrogate cannot predict that, so the second method
tries joint moves at random and shares the successful ones among the targets.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from counterleak.attacks.membership.probe.moves import BANDWIDTH, KnownRecords, Moves
from counterleak.core.parallel import chunks
from counterleak.core.profile import duplicate_groups, first_of_each, same
from counterleak.core.service import REFUSED, Service
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.walk import Steps, walk

_SEARCHES = 48
SEARCH_CALLS = 96
_EXTRAPOLATING = 0.75
_MAX_STEPS = 8
# How far past the boundary a search aims, in log-odds.
_DEPTH = 0.1
# Added to every move's cost, so that one decisive move beats many tiny ones.
_STEP_COST = 0.02
_CELLS = 1_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Crossings:
    # Each point's target, as a position in the known records.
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
    service: Service, known: KnownRecords, moves: Moves, rng: np.random.Generator
) -> list[Crossings]:
    """Run several greedy searches from each exposed target."""
    return [
        _search(service, known, moves, np.arange(part.start, part.stop).repeat(_SEARCHES), rng)
        for part in chunks(len(known.exposed), _CELLS // (_SEARCHES * known.values.shape[1]))
    ]


def _search(
    service: Service, known: KnownRecords, moves: Moves, exposed: Ints, rng: np.random.Generator
) -> Crossings:
    target = known.exposed[exposed]
    points, own = known.values[target], known.classes[target]
    margin = known.margins[target, own]
    # Rare values identify a target best, so each search favours them to a random degree.
    rarity = (0.1 + known.surprisal[target]) ** rng.random((len(target), 1))
    preference = (rarity * rng.lognormal(0, 1.75, points.shape)).astype(np.float32)
    promised, gained = np.zeros((2, *points.shape), np.float32)
    crossed, path = np.zeros(len(target), bool), exposed.copy()
    # Some explainers refuse values outside the data's range, so some searches stay within it.
    extrapolates = rng.random(len(target)) < _EXTRAPOLATING

    active, left = np.arange(len(target)), np.full(len(known.exposed), SEARCH_CALLS)
    for _ in range(_MAX_STEPS if len(moves.column) else 0):
        # Each step may spend half of a target's remaining calls, on the searches nearest to done.
        turn = pd.Series(margin[active]).groupby(exposed[active]).rank(method="first").to_numpy()
        active = active[2 * turn <= left[exposed[active]]]
        need = (np.maximum(margin[active], 0) + _DEPTH).astype(np.float32)
        move, promise = _best_moves(
            moves, exposed[active], need, preference[active], promised[active], extrapolates[active]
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
        seen = service.predict(known.profile.decode(points[asked])).take(path[active])
        reached = known.margins_of(seen.probabilities)[np.arange(len(active)), own[active]]
        gained[active, column] += margin[active] - reached
        margin[active] = reached
        crossed[active] = (seen.classes != own[active]) & (seen.classes != REFUSED)
        active = active[seen.classes == own[active]]
    return Crossings(target[crossed], points[crossed], _undone(gained[crossed], -margin[crossed]))


def _best_moves(
    moves: Moves,
    exposed: Ints,
    need: Floats,
    preference: Floats,
    promised: Floats,
    extrapolates: Bools,
) -> tuple[Ints, Floats]:
    """Return each search's next move, and the further fall in margin that is expected from it."""
    best, promise = np.zeros(len(exposed), int), np.zeros(len(exposed))
    for part in chunks(len(exposed), _CELLS // len(moves.column)):
        gain = moves.gain[exposed[part]] - promised[part][:, moves.column]
        gain[np.ix_(~extrapolates[part], moves.is_out_of_range)] = 0
        merit = np.minimum(gain, need[part, None]) * preference[part][:, moves.column]
        best[part] = (merit / (moves.cost[exposed[part]] + _STEP_COST)).argmax(axis=1)
        promise[part] = gain[np.arange(len(gain)), best[part]]
    return best, promise


def _undone(gains: Floats, depth: Floats) -> Bools:
    """Return the features that NICE would change back: those of largest gain, up to `depth`."""
    order = np.argsort(-gains, axis=1, kind="stable")
    ranked = np.take_along_axis(gains, order, axis=1)
    needed = (ranked > 0) & (ranked.cumsum(axis=1) - ranked <= np.maximum(depth, 0)[:, None])
    undone = np.zeros(gains.shape, bool)
    np.put_along_axis(undone, order, needed, axis=1)
    return undone


_TRIALS_PER_TARGET = 8
_JOINT_MOVES = 4
_KEPT_SHARE = 0.08
_SHARED_PER_TARGET = 6
# A value outside the data is drawn back towards it by up to this factor.
_SHORTEST = 1e-3
# The most calls per target: the trials, the walks back from those kept, and the shared moves.
SHARED_MOVE_CALLS = (
    _TRIALS_PER_TARGET * (1 + _KEPT_SHARE * sum(range(_JOINT_MOVES + 1))) + _SHARED_PER_TARGET
)


def find_shared_moves(
    service: Service, known: KnownRecords, moves: Moves, rng: np.random.Generator
) -> list[Crossings]:
    """Find joint moves that cross the boundary, and apply the best ones to each target."""
    classes = known.classes[known.exposed]
    return [
        _shared_moves(service, known, moves, np.flatnonzero(classes == decided), rng)
        for decided in (np.unique(classes) if len(moves.column) else ())
    ]


def _shared_moves(
    service: Service, known: KnownRecords, moves: Moves, exposed: Ints, rng: np.random.Generator
) -> Crossings:
    """Find and apply joint moves for targets that all have the same predicted class."""
    target = known.exposed[exposed]
    own, usual_cost = known.classes[target[0]], np.median(moves.cost[exposed], axis=0)
    parts, values = _draw(known, moves, usual_cost, _TRIALS_PER_TARGET * len(target), rng)
    bases = known.values[rng.choice(target, len(parts))]
    points = _moved(bases, moves.column[parts], values)
    seen = service.predict(known.profile.decode(points))
    crossed = np.flatnonzero((seen.classes != own) & (seen.classes != REFUSED))
    kept = crossed[np.argsort(usual_cost[parts[crossed]].sum(axis=1), kind="stable")]
    kept = kept[: int(_KEPT_SHARE * len(parts))]

    def judge(steps: Steps) -> tuple[Floats, Bools]:
        back = service.predict(known.profile.decode(steps.candidates))
        return back.probabilities[:, own], back.classes == own

    # What NICE would change back, if the base were its neighbour.
    merits, columns = seen.probabilities[kept, own], np.arange(points.shape[1])
    ends, _ = walk(points[kept], bases[kept], merits, judge, columns)
    revealed = ~same(ends, points[kept])
    cost = moves.cost[exposed][:, parts[kept]].sum(axis=2)
    worth = (known.surprisal[target] @ revealed.T) * np.exp(-cost / BANDWIDTH)
    best = np.argsort(-worth, axis=1, kind="stable")[:, :_SHARED_PER_TARGET]
    target, shared = target.repeat(best.shape[1]), kept[best.ravel()]
    points = _moved(known.values[target], moves.column[parts[shared]], values[shared])
    decided = service.predict(known.profile.decode(points)).classes
    works = (decided != own) & (decided != REFUSED)
    return Crossings(target[works], points[works], revealed[best.ravel()][works])


def _draw(
    known: KnownRecords, moves: Moves, cost: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Sample sets of cheap moves, and return them with the value that each move sets."""
    weight = np.exp(-cost / BANDWIDTH) * np.where(moves.is_out_of_range, 8.0, 1.0)
    parts = rng.choice(len(cost), (count, _JOINT_MOVES), p=weight / weight.sum())
    column, value = moves.column[parts], moves.value[parts]
    edge = value.clip(known.profile.low[column], known.profile.high[column])
    beyond = (value - edge) * _SHORTEST ** rng.random(parts.shape)
    return parts, edge + np.where(known.profile.schema.integer[column], beyond.round(), beyond)


def _moved(rows: Floats, columns: Ints, values: Floats) -> Floats:
    points = rows.copy()
    np.put_along_axis(points, columns, values, axis=1)
    return points
