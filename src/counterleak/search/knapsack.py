"""Branch and bound for the cheapest choices and amounts that gain enough, compiled with Numba.

Choices are fixed first, and then amounts from the coarsest to the finest. The bound lets everything
that is still open vary continuously, which a greedy fill solves. It is convex in each amount, so
the search walks away from the continuous optimum on both sides until the bound is too high.
"""

import numpy as np

from counterleak.core.types import Floats, Ints
from counterleak.search.kernel import jit

# A change is taken as cheaper only by this share, and this many nodes are visited at most.
_GAP, _NODES = 1e-7, 1_000_000

# Where each column's options start, and the gain and the cost of each option.
Choices = tuple[Ints, Floats, Floats]
# For each column: its gain and price per unit, its first step, its later steps, and their number.
Amounts = tuple[Floats, Floats, Floats, Floats, Ints]


@jit
def _fill(
    order: Ints, depth: Ints, rates: Floats, room: Floats, level: int, needed: float
) -> tuple[float, float]:
    """Gain what is `needed` from the items at `level` or later, best first.

    Return the cost, and the gain that came from the item at `level` itself.
    """
    cost, own = 0.0, 0.0
    for item in order:
        if needed <= 0:
            break
        if depth[item] >= level and room[item] > 0:
            gain = min(room[item], needed)
            cost, needed = cost + gain * rates[item], needed - gain
            own = gain if depth[item] == level else own
    return (cost if needed <= 0 else np.inf), own


@jit
def cheapest(choices: Choices, amounts: Amounts, needed: float, chosen: Ints, taken: Ints) -> float:
    """Put each column's option in `chosen` and its steps in `taken`, and return their cost.

    The cost is infinite if nothing gains as much as is `needed`.
    """
    firsts, gains, costs = choices
    slopes, prices, first_steps, steps, counts = amounts
    columns = len(slopes)
    # Items are the choices and then the amounts. A choice is bounded by its best gain and rate.
    rates, room = np.full(2 * columns, np.inf), np.zeros(2 * columns)
    for column in range(columns):
        for option in range(firsts[column], firsts[column + 1]):
            if gains[option] > 0 and costs[option] < np.inf:
                rates[column] = min(rates[column], costs[option] / gains[option])
                room[column] = max(room[column], gains[option])
        if counts[column]:
            length = first_steps[column] + (counts[column] - 1) * steps[column]
            rates[columns + column] = prices[column] / slopes[column]
            room[columns + column] = slopes[column] * length
    by_step = np.argsort(-steps * prices)
    order, depth = np.argsort(rates), np.arange(2 * columns)
    for place in range(columns):
        depth[columns + by_step[place]] = columns + place

    # For each level: what is needed and spent before it, its value, and the amount's first value.
    left, spent = np.full(2 * columns + 1, needed), np.zeros(2 * columns + 1)
    value, middle = np.zeros(2 * columns + 1, np.int64), np.zeros(2 * columns, np.int64)
    best, level, is_new, was_good = np.inf, 0, True, True
    for _ in range(_NODES):
        if level == 2 * columns:
            best = spent[level]
            for place in range(columns):
                chosen[place], taken[by_step[place]] = value[place], value[columns + place]
            level, is_new = level - 1, False
        if level < columns:
            value[level] = firsts[level] if is_new else value[level] + 1
            is_over = value[level] == firsts[level + 1]
            gain, cost = (0.0, 0.0) if is_over else (gains[value[level]], costs[value[level]])
        else:
            column = by_step[level - columns]
            if is_new:
                own = _fill(order, depth, rates, room, level, left[level])[1]
                beyond = own / slopes[column] - first_steps[column] if own else -1.0
                middle[level] = min(int(beyond / steps[column]) + 1, counts[column]) * (beyond >= 0)
                value[level] = middle[level]
            elif value[level] <= middle[level]:
                falls = was_good and value[level] > 0
                value[level] = value[level] - 1 if falls else middle[level] + 1
            else:
                value[level] = value[level] + 1 if was_good else counts[column] + 1
            is_over = value[level] > counts[column]
            size = first_steps[column] + (value[level] - 1) * steps[column] if value[level] else 0.0
            gain, cost = size * slopes[column], size * prices[column]
        if is_over:
            level, is_new, was_good = level - 1, False, True
            if level < 0:
                break
            continue
        left[level + 1], spent[level + 1] = left[level] - gain, spent[level] + cost
        bound = spent[level + 1] + _fill(order, depth, rates, room, level + 1, left[level + 1])[0]
        is_new = was_good = bound < best * (1 - _GAP)
        level += is_new
    return best
