"""The compiled inner loop of the neighbour search. Imported on first use."""

import numpy as np

from counterleak.core.types import Floats, Ints
from counterleak.search.compiling import compiled

# Any gap beyond this is between two categories, or between a value and a missing one.
_MISMATCH = 1e20
# Distances are compared on this grid, so that rounding does not decide between tied rows.
_GRID = 2.0**36
_SLACK = 1 / _GRID
_GROUP = 32


@compiled
def scan(
    queries: Floats,
    blocks: Floats,
    rows: Ints,
    lows: Floats,
    highs: Floats,
    squared: bool,
    distances: Floats,
    nearest: Ints,
) -> None:
    """Fill `distances` and `nearest`, which start at infinity, for each query."""
    count = len(blocks)
    bounds = np.empty((_GROUP, count))
    home = np.empty(_GROUP, np.int64)
    sums = np.empty(blocks.shape[2])
    for start in range(0, len(queries), _GROUP):
        size = min(_GROUP, len(queries) - start)
        for g in range(size):
            q = start + g
            _bound(queries[q], lows, highs, squared, bounds[g])
            home[g] = np.argmin(bounds[g])
            _measure(queries[q], blocks[home[g]], squared, sums)
            _keep(sums, rows[home[g]], distances[q], nearest[q])
        # Blocks go in the outer loop, so that each is read from memory once for the whole group.
        for b in range(count):
            for g in range(size):
                q = start + g
                if b != home[g] and bounds[g, b] <= distances[q, -1] + _SLACK:
                    _measure(queries[q], blocks[b], squared, sums)
                    _keep(sums, rows[b], distances[q], nearest[q])


@compiled
def _bound(query: Floats, lows: Floats, highs: Floats, squared: bool, out: Floats) -> None:
    out[:] = 0.0
    for j in range(len(query)):
        value = query[j]
        for b in range(len(out)):
            # At most 1, because the block may hold a missing value at that distance.
            gap = min(max(max(lows[j, b] - value, value - highs[j, b]), 0.0), 1.0)
            out[b] += gap * gap if squared else gap


@compiled
def _measure(query: Floats, block: Floats, squared: bool, out: Floats) -> None:
    out[:] = 0.0
    for j in range(len(query)):
        value = query[j]
        for i in range(len(out)):
            gap = abs(block[j, i] - value)
            gap = 1.0 if gap > _MISMATCH else gap
            out[i] += gap * gap if squared else gap


@compiled
def _keep(sums: Floats, rows: Ints, distances: Floats, nearest: Ints) -> None:
    limit = distances[-1] + _SLACK
    close = 0
    for i in range(len(sums)):
        close += sums[i] <= limit
    if close == 0:
        return
    for i in range(len(sums)):
        if sums[i] > distances[-1] + _SLACK or rows[i] < 0:
            continue
        distance, place = np.rint(sums[i] * _GRID) / _GRID, len(distances)
        while place > 0 and (distance, rows[i]) < (distances[place - 1], nearest[place - 1]):
            place -= 1
        if place < len(distances):
            for k in range(len(distances) - 1, place, -1):
                distances[k], nearest[k] = distances[k - 1], nearest[k - 1]
            distances[place], nearest[place] = distance, rows[i]
