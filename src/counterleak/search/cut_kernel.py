"""The inner loop of the search on a tree ensemble's cuts, compiled with Numba on first use.

A *state* gives each column a slot. One pass over the trees scores every change of one column: it
follows the state's path, and at each node also takes the other branch while only that node's column
varies, adding each leaf to a run of slots. The score that is still missing is cut into bands. Each
band keeps its few cheapest states, and the cheapest state that is kept is expanded next.
"""

import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.kernel import jit

# The fields of a node. A negative COLUMN marks a leaf. Slots up to LAST_LEFT go left. If that is
# negative, the split is on a category, and row -1 - LAST_LEFT of the sets says which go left.
COLUMN, LEFT, RIGHT, LAST_LEFT, MISSING_LEFT = range(5)
# The search stops after this many expansions for each state that the bands hold.
_EXPANSIONS = 3
_SLACK = 1e-12

# The roots, the nodes, the sets, and each column's first slot followed by the number of slots.
Trees = tuple[Ints, Ints, Bools, Ints]


@jit
def _score_changes(
    trees: Trees,
    value: Floats,
    state: Ints,
    reach: Ints,
    stack: Ints,
    steps: Floats,
    starts: Bools,
) -> Floats:
    """Return the state's scores, and fill `steps`, whose running sum is what a slot adds to them.

    Only the slots within `reach`, a first and a last for each column, are scored. `starts` marks
    those that lead to other leaves than the slot before.
    """
    roots, nodes, sets, firsts = trees
    scores = np.zeros(value.shape[1])
    # For each column, the slots that have followed the path so far in the tree `seen`.
    following, seen = reach.copy(), np.full(len(state), -1)
    for root in roots:
        node, size = root, 0
        while nodes[node, COLUMN] >= 0:
            column, last = nodes[node, COLUMN], nodes[node, LAST_LEFT]
            slot, is_new = state[column], seen[column] != root
            low = reach[column, 0] if is_new else following[column, 0]
            high = reach[column, 1] if is_new else following[column, 1]
            if slot == firsts[column + 1] - 1:
                left = nodes[node, MISSING_LEFT] == 1
            else:
                left = slot <= last if last >= 0 else sets[-1 - last, slot - firsts[column]]
            if last < 0:
                # Categories form no runs, so each takes its own way from here.
                for other in range(low, high + 1):
                    stack[size, 0], stack[size, 1] = node, column
                    stack[size, 2], stack[size, 3] = other, other
                    size += 1
                high = low - 1
            else:
                stack[size, 0], stack[size, 1] = nodes[node, RIGHT if left else LEFT], column
                stack[size, 2] = max(low, last + 1) if left else low
                stack[size, 3] = high if left else min(high, last)
                size += stack[size, 2] <= stack[size, 3]
                low, high = (low, min(high, last)) if left else (max(low, last + 1), high)
            seen[column], following[column, 0], following[column, 1] = root, low, high
            node = nodes[node, LEFT if left else RIGHT]
        leaf = node
        for score in range(len(scores)):
            scores[score] += value[leaf, score]
        while size:
            size -= 1
            node, varied, low, high = stack[size, 0], stack[size, 1], stack[size, 2], stack[size, 3]
            while nodes[node, COLUMN] >= 0:
                column, last = nodes[node, COLUMN], nodes[node, LAST_LEFT]
                slot = low if column == varied else state[column]
                if slot == firsts[column + 1] - 1:
                    left = nodes[node, MISSING_LEFT] == 1
                else:
                    left = slot <= last if last >= 0 else sets[-1 - last, slot - firsts[column]]
                if column == varied and low <= last < high:
                    stack[size, 0], stack[size, 1] = nodes[node, RIGHT], varied
                    stack[size, 2], stack[size, 3] = last + 1, high
                    size, high = size + 1, last
                node = nodes[node, LEFT if left else RIGHT]
            starts[low], starts[high + 1] = True, True
            for score in range(len(scores)):
                change = value[node, score] - value[leaf, score]
                steps[low, score] += change
                steps[high + 1, score] -= change
    return scores


@jit
def _narrow(reach: Ints, column: int, costs: Floats, most: float) -> None:
    """Drop the slots that cost `most` or more from both ends of a column's reach."""
    while reach[column, 0] <= reach[column, 1] and not costs[reach[column, 0]] < most:
        reach[column, 0] += 1
    while reach[column, 0] <= reach[column, 1] and not costs[reach[column, 1]] < most:
        reach[column, 1] -= 1


@jit
def cheapest(
    trees: Trees,
    value: Floats,
    slot_keys: Ints,
    stack: Ints,
    own: Ints,
    first: Ints,
    costs: Floats,
    least: Floats,
    max_changes: int,
    bands: int,
    width: int,
    found: Ints,
) -> float:
    """Search from the state `first` for the cheapest whose scores exceed `least`.

    Put it in `found` and return its cost, or return infinity. `own` is the query's state, and the
    sum of `slot_keys` identifies a state.
    """
    firsts, columns = trees[3], len(own)
    # States that have used up their changes get bands of their own, or they would oust the others.
    size = (bands + 2) * width * (2 if max_changes < columns else 1)
    # Band 0 holds states that reach the goal, since a change may still be taken back. The last
    # holds those that are no nearer than the first state.
    states, keys = np.empty((size, columns), first.dtype), np.zeros(size, np.int64)
    kept, waiting = np.full(size, np.inf), np.full(size, np.inf)
    dearest = np.full(size // width, np.inf)
    steps, starts = np.zeros((len(costs) + 1, len(least))), np.zeros(len(costs) + 1, np.bool_)
    widest = np.empty((columns, 2), np.int64)
    for column in range(columns):
        widest[column, 0], widest[column, 1] = firsts[column], firsts[column + 1] - 2
    state, running, best, band_size = first.copy(), np.empty(len(least)), np.inf, -1.0
    for _ in range(_EXPANSIONS * size):
        cost, key, changes = 0.0, 0, 0
        for column in range(columns):
            cost += costs[state[column]]
            key += slot_keys[state[column]]
            changes += state[column] != own[column]
            _narrow(widest, column, costs, best)
        reach = widest.copy()
        for column in range(columns):
            _narrow(reach, column, costs, best - cost + costs[state[column]] - _SLACK)
            if changes >= max_changes and state[column] == own[column]:
                reach[column, 1] = reach[column, 0] - 1
        scores = _score_changes(trees, value, state, reach, stack, steps, starts)
        if band_size < 0:
            band_size = _SLACK
            for score in range(len(least)):
                band_size += max(least[score] - scores[score], 0.0) / bands
                running[score] = least[score] - scores[score]
            if running.max() < 0:
                best, found[:] = cost, state
        for column in range(columns):
            for score in range(len(least)):
                running[score] = least[score] - scores[score]
            slot = reach[column, 0]
            while slot <= reach[column, 1]:
                missing, is_goal = 0.0, True
                for score in range(len(least)):
                    running[score] -= steps[slot, score]
                    steps[slot, score] = 0.0
                    missing += max(running[score], 0.0)
                    is_goal &= running[score] < 0
                # Of a run of slots that lead to the same leaves, only the cheapest matters.
                chosen, starts[slot] = slot, False
                slot += 1
                while slot <= reach[column, 1] and not starts[slot]:
                    chosen = slot if costs[slot] < costs[chosen] else chosen
                    slot += 1
                price = cost - costs[state[column]] + costs[chosen]
                band = 0 if is_goal else 1 + int(min(missing / band_size + 1e-6, bands))
                count = changes - (state[column] != own[column]) + (chosen != own[column])
                if count == max_changes < columns and not is_goal:
                    band += bands + 2
                if chosen == state[column] or not price < min(best - _SLACK, dearest[band]):
                    continue
                if is_goal:
                    best, found[:] = price, state
                    found[column] = chosen
                new_key = key - slot_keys[state[column]] + slot_keys[chosen]
                place, is_known = band * width, False
                for other in range(band * width, (band + 1) * width):
                    is_known |= keys[other] == new_key
                    place = other if kept[other] > kept[place] else place
                if not is_known:
                    states[place], keys[place], kept[place] = state, new_key, price
                    states[place, column] = chosen
                    waiting[place] = price if band else -1.0
                    dearest[band] = kept[band * width : (band + 1) * width].max()
            steps[slot], starts[slot] = 0.0, False
        place = int(waiting.argmin())
        if not waiting[place] < best:
            break
        state[:], waiting[place] = states[place], np.inf
    return best
