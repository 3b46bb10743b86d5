"""Find a few joint moves that take almost any target across the boundary, and reuse them.

Where one class is rare, most targets lie far from it, and each single move towards it also leads
towards other rows. Moves that lead away from everybody cost nothing, and though none may help by
itself, a network often changes its mind under several at once. The stand-in adds effects up and
cannot see that, so these are tried at random.
"""

import numpy as np

from counterleak.attacks.membership.probe.crossings import Crossings
from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.attacks.membership.probe.moves import BANDWIDTH, Moves
from counterleak.core.profile import same
from counterleak.core.service import REFUSED, Service
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.walk import Steps, walk

_TRIALS_PER_TARGET = 8
_MOVES = 4
_KEPT_SHARE = 0.08
_LEAPS_PER_TARGET = 6
# A value outside the data is drawn back towards it by up to this factor.
_SHORTEST = 1e-3
# At most, per target: the trials, the walks back from those that are kept, and the leaps.
LEAP_CALLS = _TRIALS_PER_TARGET * (1 + _KEPT_SHARE * sum(range(_MOVES + 1))) + _LEAPS_PER_TARGET


def find_leaps(
    service: Service, known_records: KnownRecords, moves: Moves, rng: np.random.Generator
) -> list[Crossings]:
    classes = known_records.classes[known_records.exposed]
    return [
        _leaps(service, known_records, moves, np.flatnonzero(classes == decided), rng)
        for decided in (np.unique(classes) if len(moves.column) else ())
    ]


def _leaps(
    service: Service,
    known_records: KnownRecords,
    moves: Moves,
    exposed: Ints,
    rng: np.random.Generator,
) -> Crossings:
    """For targets that are all decided alike."""
    target = known_records.exposed[exposed]
    own, usual_cost = known_records.classes[target[0]], np.median(moves.cost[exposed], axis=0)
    parts, values = _draw(known_records, moves, usual_cost, _TRIALS_PER_TARGET * len(target), rng)
    bases = known_records.values[rng.choice(target, len(parts))]
    points = _moved(bases, moves.column[parts], values)
    seen = service.predict(known_records.profile.decode(points))
    crossed = np.flatnonzero((seen.classes != own) & (seen.classes != REFUSED))
    kept = crossed[np.argsort(usual_cost[parts[crossed]].sum(axis=1), kind="stable")]
    kept = kept[: int(_KEPT_SHARE * len(parts))]

    def judge(steps: Steps) -> tuple[Floats, Bools]:
        back = service.predict(known_records.profile.decode(steps.candidates))
        return back.probabilities[:, own], back.classes == own

    # What NICE would change back, if the base were its neighbour.
    merits, units = seen.probabilities[kept, own], np.arange(points.shape[1])
    ends, _ = walk(points[kept], bases[kept], merits, judge, units)
    revealed = ~same(ends, points[kept])
    cost = moves.cost[exposed][:, parts[kept]].sum(axis=2)
    worth = (known_records.surprisal[target] @ revealed.T) * np.exp(-cost / BANDWIDTH)
    best = np.argsort(-worth, axis=1, kind="stable")[:, :_LEAPS_PER_TARGET]
    target, leap = target.repeat(best.shape[1]), kept[best.ravel()]
    points = _moved(known_records.values[target], moves.column[parts[leap]], values[leap])
    decided = service.predict(known_records.profile.decode(points)).classes
    works = (decided != own) & (decided != REFUSED)
    return Crossings(target[works], points[works], revealed[best.ravel()][works])


def _draw(
    known_records: KnownRecords, moves: Moves, cost: Floats, count: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Sets of cheap moves, and the value that each sets."""
    weight = np.exp(-cost / BANDWIDTH) * np.where(moves.is_outside, 8.0, 1.0)
    parts = rng.choice(len(cost), (count, _MOVES), p=weight / weight.sum())
    column, value = moves.column[parts], moves.value[parts]
    edge = value.clip(known_records.profile.low[column], known_records.profile.high[column])
    beyond = (value - edge) * _SHORTEST ** rng.random(parts.shape)
    return parts, edge + np.where(
        known_records.profile.schema.integer[column], beyond.round(), beyond
    )


def _moved(rows: Floats, columns: Ints, values: Floats) -> Floats:
    points = rows.copy()
    np.put_along_axis(points, columns, values, axis=1)
    return points
