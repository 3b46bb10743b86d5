"""The compiled inner loop of the neighbour search. Imported on first use."""

from typing import Any

import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.coarse import BLOCK, COLUMNS_PER_SUM, STEPS
from counterleak.search.compiling import compiled

# Any gap beyond this is between two categories, or between a value and a missing one.
_MISMATCH = 1e20
# Distances are compared on this grid, so that rounding does not decide between tied rows.
_GRID = 2.0**36
_SLACK = 1 / _GRID
_GROUP = 32
_CREDIT = 2_000

# Each block's keys, their least and greatest per block, and for each query: the least and greatest
# key that it takes, and whether it takes a missing one. With no keys, every row is taken.
Sieve = tuple[Floats, Floats, Floats, Floats, Floats, Bools]
# The queries and the blocks in whole steps, and each column's cap. With no columns, it is not used.
Coarse = tuple[Ints, Ints, Ints]


@compiled
def scan(
    queries: Floats,
    blocks: Floats,
    rows: Ints,
    lows: Floats,
    highs: Floats,
    squared: bool,
    sieve: Sieve,
    coarse: Coarse,
    distances: Floats,
    nearest: Ints,
) -> None:
    """Fill `distances` and `nearest`, which start at infinity, for each query."""
    count, sifting = len(blocks), len(sieve[1]) > 0
    bounds = np.empty((_GROUP, count))
    home = np.empty(_GROUP, np.int64)
    sums, rough = np.empty(blocks.shape[2]), np.empty(BLOCK, np.int32)
    partial = np.empty(BLOCK, np.uint16)
    # Where many blocks pass the coarse test anyway, it is a waste of time, and is dropped.
    credit = _CREDIT if len(coarse[2]) else -1
    for start in range(0, len(queries), _GROUP):
        size = min(_GROUP, len(queries) - start)
        for g in range(size):
            q = start + g
            _bound(queries[q], lows, highs, squared, bounds[g])
            if sifting:
                _sift_blocks(sieve, q, bounds[g])
            home[g] = np.argmin(bounds[g])
            _measure(queries[q], blocks[home[g]], squared, sums)
            if sifting:
                _sift_rows(sieve, q, home[g], sums)
            _keep(sums, rows[home[g]], distances[q], nearest[q])
        # Blocks go in the outer loop, so that each is read from memory once for the whole group.
        for b in range(count):
            for g in range(size):
                q = start + g
                limit = distances[q, -1] * (1 + _SLACK) + 2 * _SLACK
                if b == home[g] or not bounds[g, b] < limit:
                    continue
                if credit >= 0:
                    if (
                        _least_steps(coarse, q, b, partial, rough)
                        > limit * STEPS + queries.shape[1]
                    ):
                        credit += 1
                        continue
                    credit -= 1
                _measure(queries[q], blocks[b], squared, sums)
                if sifting:
                    _sift_rows(sieve, q, b, sums)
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
def _least_steps(coarse: Coarse, q: int, b: int, partial: Ints, sums: Ints) -> int:
    """The coarse distance to the block's nearest row. Sums stay in 16 bits while they fit."""
    queries, blocks, caps = coarse
    sums[:] = 0
    for start in range(0, len(caps), COLUMNS_PER_SUM):
        partial[:] = 0
        for j in range(start, min(start + COLUMNS_PER_SUM, len(caps)), 4):
            v0, v1, v2, v3 = queries[q, j], queries[q, j + 1], queries[q, j + 2], queries[q, j + 3]
            c0, c1, c2, c3 = caps[j], caps[j + 1], caps[j + 2], caps[j + 3]
            for i in range(BLOCK):
                partial[i] += (
                    _steps(blocks[b, j, i], v0, c0)
                    + _steps(blocks[b, j + 1, i], v1, c1)
                    + _steps(blocks[b, j + 2, i], v2, c2)
                    + _steps(blocks[b, j + 3, i], v3, c3)
                )
        for i in range(BLOCK):
            sums[i] += partial[i]
    least = sums[0]
    for i in range(BLOCK):
        least = min(least, sums[i])
    return int(least)


@compiled
def _steps(a: Any, b: Any, cap: Any) -> Any:
    return min(np.uint16(max(a, b) - min(a, b)), cap)


@compiled
def _sift_blocks(sieve: Sieve, q: int, bounds: Floats) -> None:
    _, least, greatest, low, high, missing = sieve
    for j in range(len(least)):
        if not missing[q, j]:
            for b in range(len(bounds)):
                if not (greatest[j, b] >= low[q, j] and least[j, b] <= high[q, j]):
                    bounds[b] = np.inf


@compiled
def _sift_rows(sieve: Sieve, q: int, block: int, sums: Floats) -> None:
    keys, _, _, low, high, missing = sieve
    for j in range(keys.shape[1]):
        for i in range(len(sums)):
            key = keys[block, j, i]
            taken = (low[q, j] <= key) & (key <= high[q, j]) | (missing[q, j] & np.isnan(key))
            sums[i] = sums[i] if taken else np.nan


@compiled
def _keep(sums: Floats, rows: Ints, distances: Floats, nearest: Ints) -> None:
    limit = distances[-1] + _SLACK
    close = 0
    for i in range(len(sums)):
        close += sums[i] <= limit
    if close == 0:
        return
    for i in range(len(sums)):
        if not sums[i] <= distances[-1] + _SLACK or rows[i] < 0:
            continue
        distance, place = np.rint(sums[i] * _GRID) / _GRID, len(distances)
        while place > 0 and (distance, rows[i]) < (distances[place - 1], nearest[place - 1]):
            place -= 1
        if place < len(distances):
            for k in range(len(distances) - 1, place, -1):
                distances[k], nearest[k] = distances[k - 1], nearest[k - 1]
            distances[place], nearest[place] = distance, rows[i]
