"""Find the cheapest set of changes for each of many gains: a multiple-choice knapsack problem.

Gains are counted in whole units, and dynamic programming solves all queries at once.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from counterleak.core.types import Floats, Ints

STAY = -1


def cheapest_plans(units: Ints, costs: Floats, levels: int, max_changes: int | None) -> Ints:
    """Return each feature's option in the cheapest plan that gains at least 0, 1, ... units.

    `units` and `costs` have the shape (queries, features, options), and a barred option costs
    infinity. The result has the shape (queries, levels, features). It is `STAY` for a feature
    that does not change, and for every feature where no plan gains enough.

    >>> units, costs = np.array([[[1, 2], [1, 3]]]), np.array([[[1.0, 2.5], [2.0, 9.0]]])
    >>> cheapest_plans(units, costs, 4, None)[0].tolist()
    [[-1, -1], [0, -1], [1, -1], [1, 0]]
    """
    count, width, _ = units.shape
    capped = max_changes is not None and max_changes < width
    # The least cost by query, by the most features that may change, and by level.
    best = np.full((count, (max_changes or 0) + 1 if capped else 1, levels), np.inf, np.float32)
    best[:, :, 0] = 0
    options, taken = [], []
    for f in range(width):
        offers = np.where(
            units[:, f, None] >= np.arange(levels)[:, None], costs[:, f, None], np.inf
        )
        options.append(np.where(np.arange(levels) == 0, STAY, offers.argmin(axis=2)))
        before = best[:, :-1] if capped else best
        padded = np.concatenate([np.full_like(before[:, :, 1:], np.inf), before], axis=2)
        # The last axis is the number of units that this feature gives.
        totals = sliding_window_view(padded, levels, axis=2)[..., ::-1]
        totals = totals + offers.min(axis=2).astype(np.float32)[:, None, None]
        totals[..., 0] = best[:, int(capped) :]
        taken.append(np.zeros(best.shape, np.intp))
        taken[f][:, int(capped) :] = totals.argmin(axis=3)
        best[:, int(capped) :] = totals.min(axis=3)

    query, plans = np.arange(count)[:, None], np.empty((count, levels, width), np.intp)
    level = np.where(np.isfinite(best[:, -1]), np.arange(levels), 0)
    changes = np.full(level.shape, best.shape[1] - 1)
    for f in reversed(range(width)):
        given = taken[f][query, changes, level]
        plans[:, :, f] = options[f][query, given]
        level, changes = level - given, changes - capped * (given > 0)
    return plans
