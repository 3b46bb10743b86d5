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
# A single large change is tried in this many columns, those with the most influence.
_SINGLE_CHANGES = 6


def sparsify(
    surrogate: GradientSurrogate,
    queries: Queries,
    rows: Floats,
    undo_first: Bools | bool = False,
    largest: float = np.inf,
) -> Floats:
    """Undo needless changes of a distance up to `largest`, and shorten the rest.

    Changes in the `undo_first` cells go first, and then those that gain least for their size.
    """
    space = surrogate.space
    points, distances = space.points(rows), queries.profile.distances(rows, queries.values)
    compiled = queries.feasible_set.compiled
    distances[compiled.is_code(queries.values) & (distances > 0)] = 1.0
    moves = points - space.points(queries.values)
    # Halfway, because at either end the network may be flat.
    gains = moves * surrogate.margins(points - moves / 2, queries.wanted)[1]
    worth = np.zeros(rows.shape)
    np.add.at(worth.T, space.layout.columns, gains.T)
    costs = np.maximum(distances, 1e-12) * compiled.relative_weights
    worth = np.nan_to_num(worth[:, compiled.leaders] / costs)
    worth = np.where(distances > largest, np.nan, np.where(undo_first, -np.inf, worth))
    return shorten(queries, undo_needless(queries, rows, worth))


def try_single_change(
    surrogate: GradientSurrogate, costs: Floats, queries: Queries, rows: Floats
) -> Floats:
    """Replace each row with a change of one number, where that is valid and nearer the query.

    A tree's score often falls before it rises, and no gradient leads across such a dip.
    """
    space = surrogate.space
    assert isinstance(surrogate.network, Layers)
    box = space.box(queries.feasible_set, queries.feasible_set.project(queries.values))
    singles, best, wanted = box.start.copy(), np.full(len(rows), -np.inf), queries.wanted
    influence = np.abs(surrogate.network.weights[0][: len(space.layout.numeric)]).sum(axis=1)
    for j, end in product(np.argsort(-influence)[:_SINGLE_CHANGES], (box.low, box.high)):
        points = box.start.copy()
        points[:, j] = end[:, j]
        logits = surrogate.network(points)
        lead = logits.max(1, where=wanted, initial=-np.inf)
        lead -= logits.max(1, where=~wanted, initial=-np.inf)
        singles[lead > best], best = points[lead > best], np.maximum(lead, best)
    others = queries.feasible_set.project(space.rows(singles, box))
    valid = np.flatnonzero(queries.accepts(others, np.arange(len(rows))))
    others = shorten(queries.take(valid), others[valid])
    old, new = (
        np.abs(space.points(each) - box.start[valid]) @ costs for each in (rows[valid], others)
    )
    rows[valid[new < old]] = others[new < old]
    return rows


def undo_needless(queries: Queries, rows: Floats, worth: Floats) -> Floats:
    """Restore the query's values, those of least `worth` first. NaN marks a change to be kept."""
    starts = queries.feasible_set.project(queries.values)
    leaders = queries.feasible_set.compiled.leaders
    rows, worth = rows.copy(), np.where(same(rows, starts), np.nan, worth)
    # The columns of a one-hot group go together, under the first.
    for j in np.flatnonzero(leaders != np.arange(len(leaders))).tolist():
        worth[:, leaders[j]] = np.fmax(worth[:, leaders[j]], worth[:, j])
        worth[:, j] = np.nan
    ranks = np.argsort(np.argsort(worth, axis=1, kind="stable"), axis=1)[:, leaders]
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


def shorten(queries: Queries, rows: Floats) -> Floats:
    """Pull the changed numbers back along their line, to just beyond the decision boundary."""
    starts = queries.feasible_set.project(queries.values)
    compiled = queries.feasible_set.compiled
    moves = np.where(compiled.is_amount, np.nan_to_num(rows - compiled.without_codes(starts)), 0.0)
    some = np.flatnonzero(moves.any(axis=1))
    feasible_set, ends, best = queries.feasible_set.take(some), rows[some], rows.copy()
    back = np.zeros(len(some))
    for step in 0.5 ** np.arange(1, _HALVINGS + 1) if len(some) else ():
        candidates = feasible_set.project(ends - (back + step)[:, None] * moves[some])
        valid = queries.accepts(candidates, some)
        best[some[valid]], back = candidates[valid], back + step * valid
    return best
