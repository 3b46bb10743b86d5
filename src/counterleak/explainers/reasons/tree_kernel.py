"""The inner loops of interventional TreeSHAP, compiled with Numba. It is imported on first use.

Each distinct player on the path to a leaf has one bit, and a row's *pattern* has the bits of the
players whose splits it fails. What a leaf gives a query depends only on the query's pattern and on
how many background rows have each pattern, so it is worked out once for all queries that share it.
"""

import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.kernel import jit

# The most players on one path. Patterns of up to `_REMEMBERED` bits index a table.
MOST_BITS, _REMEMBERED = 62, 12
# The background has at most twice this many rows, so that a set of them fits in two words.
_WORD = 64


@jit
def add_trees(
    inputs: Floats,
    background: int,
    roots: Ints,
    left: Ints,
    right: Ints,
    column: Ints,
    threshold: Floats,
    missing_left: Bools,
    category_set: Ints,
    left_categories: Bools,
    value: Floats,
    player_of: Ints,
    weights: Floats,
    depth: int,
    found: Floats,
) -> None:
    """Add to `found`, by row and player, the Shapley values summed over the background rows.

    `inputs` has a line for each input, in which the `background` rows come before the queries.
    """
    count = inputs.shape[1]
    # By depth: the rows that can still reach the node, their patterns, and for each query the
    # background rows that fail none of the same players, without which no mix of the two gets here.
    rows, patterns = np.empty((depth + 1, count), np.int64), np.zeros((depth + 1, count), np.int64)
    partners = np.zeros((depth + 1, count, 2), np.int64)
    sizes, bits = np.full(depth + 1, count), np.zeros(depth + 1, np.int64)
    # By depth: the background rows that come first in `rows`, and those that any query needs.
    firsts, needed = np.full(depth + 1, background), np.full((depth + 1, 2), -1)
    path, players = np.zeros(depth + 1, np.int64), np.zeros(MOST_BITS + 1, np.int64)
    pending, passing = np.zeros((depth + 2, 2), np.int64), np.zeros(2, np.int64)
    distinct, counts = np.zeros(background, np.int64), np.zeros(background)
    lengths, places = np.zeros(background, np.int64), np.zeros(1 << _REMEMBERED, np.int64)
    counted, solved = np.full(1 << _REMEMBERED, -1), np.full(1 << _REMEMBERED, -1)
    shares = np.zeros((1 << _REMEMBERED, min(depth, MOST_BITS) + 1))
    for row in range(count):
        rows[0, row], partners[0, row, 0], partners[0, row, 1] = row, -1, -1

    for root in roots:
        pending[0, 0], pending[0, 1], waiting = root, 0, 1
        while waiting:
            waiting -= 1
            node, level = pending[waiting, 0], pending[waiting, 1]
            path[level] = node
            if level:
                above = level - 1
                split = path[above]
                is_left, cells, bit = left[split] == node, inputs[column[split]], 0
                while bit < bits[above] and players[bit] != player_of[column[split]]:
                    bit += 1
                players[bit], bits[level] = player_of[column[split]], max(bits[above], bit + 1)
                cut, listed, if_missing = threshold[split], category_set[split], missing_left[split]
                passing[0] = passing[1] = kept = first = any_low = any_high = 0
                for place in range(sizes[above]):
                    row = rows[above, place]
                    if row < background and not (needed[above, row // _WORD] >> row % _WORD) & 1:
                        continue
                    cell = cells[row]
                    goes_left = cell <= cut
                    if np.isnan(cell) or (listed >= 0 and cell < 0):
                        goes_left = if_missing
                    elif listed >= 0:
                        code = int(min(cell, left_categories.shape[1] - 1))
                        goes_left = left_categories[listed, code]
                    pattern = patterns[above, place] | (np.int64(goes_left != is_left) << bit)
                    # All ones if the row passes every split on this player, and otherwise zero.
                    passes = ((pattern >> bit) & 1) - 1
                    low = high = -1
                    if row < background:
                        passing[row // _WORD] |= (passes & 1) << (row % _WORD)
                        first += 1
                    else:
                        low = partners[above, place, 0] & (passing[0] | passes)
                        high = partners[above, place, 1] & (passing[1] | passes)
                        any_low, any_high = any_low | low, any_high | high
                    rows[level, kept], patterns[level, kept] = row, pattern
                    partners[level, kept, 0], partners[level, kept, 1] = low, high
                    kept += (low | high) != 0
                sizes[level], firsts[level] = kept, first
                needed[level, 0], needed[level, 1] = any_low, any_high
                if kept == first:
                    continue
            if column[node] >= 0:
                pending[waiting, 0], pending[waiting + 1, 0] = left[node], right[node]
                pending[waiting, 1] = pending[waiting + 1, 1] = level + 1
                waiting += 2
                continue
            if value[node] == 0:
                continue

            width, kinds = bits[level], 0
            remember = width <= _REMEMBERED
            for place in range(firsts[level]):
                pattern = patterns[level, place]
                if remember and counted[pattern] == node:
                    counts[places[pattern]] += 1
                    continue
                if remember:
                    counted[pattern], places[pattern] = node, kinds
                distinct[kinds], counts[kinds], lengths[kinds] = pattern, 1, _ones(pattern)
                kinds += 1
            for place in range(firsts[level], sizes[level]):
                pattern = patterns[level, place]
                slot = pattern if remember else 0
                if not remember or solved[slot] != node:
                    solved[slot] = node
                    failed, loss = _ones(pattern), 0.0
                    for bit in range(width):
                        shares[slot, bit] = 0.0
                    # A mix reaches the leaf if the query supplies the players that the background
                    # row fails, which gain by it, and none that it fails itself, which lose.
                    for kind in range(kinds):
                        if not distinct[kind] & pattern:
                            loss += counts[kind] * weights[failed, lengths[kind]]
                            gain = counts[kind] * weights[lengths[kind], failed]
                            for bit in range(width):
                                shares[slot, bit] += gain * ((distinct[kind] >> bit) & 1)
                    for bit in range(width):
                        shares[slot, bit] -= loss * ((pattern >> bit) & 1)
                        shares[slot, bit] *= value[node]
                row = rows[level, place] - background
                for bit in range(width):
                    found[row, players[bit]] += shares[slot, bit]


@jit
def _ones(pattern: int) -> int:
    count = 0
    while pattern:
        pattern &= pattern - 1
        count += 1
    return count
