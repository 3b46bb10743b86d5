"""Make valid counterfactuals smaller. The model confirms every step, so they stay valid."""

from itertools import product

import numpy as np

from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.surrogate import GradientSurrogate
from counterleak.explainers.batch import Queries
from counterleak.nets.layers import Layers

# Beyond this many, changes are undone in bulk only, so the model calls do not grow with the table.
_ONE_BY_ONE = 16
_HALVINGS = 8
# A leap is tried in this many columns, those that sway the guide most.
_LEAPS = 6


def tightened(
    guide: GradientSurrogate,
    queries: Queries,
    rows: Floats,
    shunned: Bools | bool = False,
    largest: float = np.inf,
) -> Floats:
    """Undo the needless changes up to the `largest` gap, and shorten the rest.

    Those in `shunned` columns go first, and then those that gain least for their size.
    """
    space = guide.space
    points, gaps = space.points(rows), queries.profile.distances(rows, queries.values)
    moves = points - space.points(queries.values)
    # Halfway, because at either end the network may be flat.
    gains = moves * guide.margins(points - moves / 2, queries.wanted)[1]
    worth = np.zeros(rows.shape)
    np.add.at(worth.T, space.layout.columns, gains.T)
    worth = np.nan_to_num(worth[:, queries.feasible_set.compiled.units] / np.maximum(gaps, 1e-12))
    worth = np.where(gaps > largest, np.nan, np.where(shunned, -np.inf, worth))
    return _shorten(queries, _undo_needless(queries, rows, worth))


def or_leap(guide: GradientSurrogate, costs: Floats, queries: Queries, rows: Floats) -> Floats:
    """Each row or, if that is nearer, a change of the one number that the guide rates highest.

    Trees often fall before they rise, and no gradient leads across such a dip.
    """
    space = guide.space
    assert isinstance(guide.network, Layers)
    box = space.box(queries.feasible_set, queries.feasible_set.project(queries.values))
    leaps, best, wanted = box.start.copy(), np.full(len(rows), -np.inf), queries.wanted
    sway = np.abs(guide.network.weights[0][: len(space.layout.numeric)]).sum(axis=1)
    for j, end in product(np.argsort(-sway)[:_LEAPS], (box.low, box.high)):
        points = box.start.copy()
        points[:, j] = end[:, j]
        logits = guide.network(points)
        lead = logits.max(1, where=wanted, initial=-np.inf)
        lead -= logits.max(1, where=~wanted, initial=-np.inf)
        leaps[lead > best], best = points[lead > best], np.maximum(lead, best)
    others = queries.feasible_set.project(space.rows(leaps, box))
    valid = np.flatnonzero(queries.accepts(others, np.arange(len(rows))))
    others = _shorten(queries.take(valid), others[valid])
    old, new = (
        np.abs(space.points(each) - box.start[valid]) @ costs for each in (rows[valid], others)
    )
    rows[valid[new < old]] = others[new < old]
    return rows


def _undo_needless(queries: Queries, rows: Floats, worth: Floats) -> Floats:
    """Restore the query's values, those of least `worth` first. NaN marks a change to be kept."""
    starts, units = (
        queries.feasible_set.project(queries.values),
        queries.feasible_set.compiled.units,
    )
    rows, worth = rows.copy(), np.where(same(rows, starts), np.nan, worth)
    # The columns of a one-hot group go together, under the first.
    for j in np.flatnonzero(units != np.arange(len(units))).tolist():
        worth[:, units[j]] = np.fmax(worth[:, units[j]], worth[:, j])
        worth[:, j] = np.nan
    ranks = np.argsort(np.argsort(worth, axis=1, kind="stable"), axis=1)[:, units]
    counts = (~np.isnan(worth)).sum(axis=1)

    def without(some: Ints, undone: Bools) -> Floats:
        return np.where(undone, starts[some], rows[some])

    def attempt(some: Ints, candidates: Floats) -> Bools:
        valid = queries.accepts(candidates, some)
        rows[some[valid]] = candidates[valid]
        return valid

    # First the longest run of the least useful changes, by bisection.
    done, too_many = np.zeros_like(counts), counts + 1
    while len(some := np.flatnonzero(too_many - done > 1)):
        middle = (done[some] + too_many[some]) // 2
        valid = attempt(some, without(some, ranks[some] < middle[:, None]))
        done[some[valid]], too_many[some[~valid]] = middle[valid], middle[~valid]
    for rank in range(_ONE_BY_ONE):
        if len(some := np.flatnonzero(too_many + rank < counts)):
            attempt(some, without(some, ranks[some] == too_many[some, None] + rank))
    return rows


def _shorten(queries: Queries, rows: Floats) -> Floats:
    """Pull the changed numbers back along their line, to just beyond the decision boundary."""
    starts = queries.feasible_set.project(queries.values)
    moves = np.where(queries.profile.schema.categorical, 0.0, np.nan_to_num(rows - starts))
    for group in queries.feasible_set.compiled.groups:
        moves[:, group.columns] = 0.0
    some = np.flatnonzero(moves.any(axis=1))
    feasible_set, ends, best = queries.feasible_set.take(some), rows[some], rows.copy()
    back = np.zeros(len(some))
    for step in 0.5 ** np.arange(1, _HALVINGS + 1) if len(some) else ():
        candidates = feasible_set.project(ends - (back + step)[:, None] * moves[some])
        valid = queries.accepts(candidates, some)
        best[some[valid]], back = candidates[valid], back + step * valid
    return best
