"""The inner loop of the neighbour search, compiled with Numba. It is imported on first use."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.coarse import BLOCK, COLUMNS_PER_SUM, STEPS

Function = TypeVar("Function", bound=Callable[..., object])


def jit(function: Function) -> Function:
    """Compile a function with Numba, and cache the result between runs if possible."""
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:
        # Numba refuses to cache where no folder is writable, as in a locked-down container.
        return cast(Function, numba.njit(nogil=True)(function))


# Any difference beyond this is between two categories, or between a value and a missing one.
_MISMATCH = 1e20
# Distances are compared on this grid, so that rounding does not decide between tied rows.
_GRID = 2.0**36
_SLACK = 1 / _GRID
_GROUP = 32
_CREDIT = 2_000

# Each block's keys, their least and greatest per block, and for each query: the least and greatest
# key that it takes, and whether it takes a missing one. With no keys, every row is taken.
Filter = tuple[Floats, Floats, Floats, Floats, Floats, Bools]
# The queries and the blocks in whole steps, and each column's cap. With no columns, it is not used.
Coarse = tuple[Ints, Ints, Ints]


@jit
def scan(
    queries: Floats,
    blocks: Floats,
    rows: Ints,
    lows: Floats,
    highs: Floats,
    squared: bool,
    key_filter: Filter,
    coarse: Coarse,
    distances: Floats,
    nearest: Ints,
) -> None:
    """Fill `distances` and `nearest`, which start at infinity, for each query."""
    count, filtering = len(blocks), len(key_filter[1]) > 0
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
            if filtering:
                _filter_blocks(key_filter, q, bounds[g])
            home[g] = np.argmin(bounds[g])
            _measure(queries[q], blocks[home[g]], squared, sums)
            if filtering:
                _filter_rows(key_filter, q, home[g], sums)
            _keep(sums, rows[home[g]], distances[q], nearest[q])
        # Blocks go in the outer loop, so that each is read from memory once for the whole group.
        for b in range(count):
            for g in range(size):
                q = start + g
                limit = distances[q, -1] * (1 + _SLACK) + 2 * _SLACK
                if b == home[g] or not bounds[g, b] < limit:
                    continue
                if credit >= 0:
                    most_steps = limit * STEPS + queries.shape[1]
                    if _least_steps(coarse, q, b, partial, rough) > most_steps:
                        credit += 1
                        continue
                    credit -= 1
                _measure(queries[q], blocks[b], squared, sums)
                if filtering:
                    _filter_rows(key_filter, q, b, sums)
                _keep(sums, rows[b], distances[q], nearest[q])


@jit
def _bound(query: Floats, lows: Floats, highs: Floats, squared: bool, out: Floats) -> None:
    """Write a lower bound on the distance from the query to each block into `out`."""
    out[:] = 0.0
    for j in range(len(query)):
        value = query[j]
        for b in range(len(out)):
            # At most 1, because the block may hold a missing value at that distance.
            difference = min(max(max(lows[j, b] - value, value - highs[j, b]), 0.0), 1.0)
            out[b] += difference * difference if squared else difference


@jit
def _measure(query: Floats, block: Floats, squared: bool, out: Floats) -> None:
    """Write the distance from the query to each row of the block into `out`."""
    out[:] = 0.0
    for j in range(len(query)):
        value = query[j]
        for i in range(len(out)):
            difference = abs(block[j, i] - value)
            difference = 1.0 if difference > _MISMATCH else difference
            out[i] += difference * difference if squared else difference


@jit
def _least_steps(coarse: Coarse, q: int, b: int, partial: Ints, sums: Ints) -> int:
    """Return the coarse distance to the block's nearest row, summing in 16 bits while it fits."""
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


@jit
def _steps(a: Any, b: Any, cap: Any) -> Any:
    return min(np.uint16(max(a, b) - min(a, b)), cap)


@jit
def _filter_blocks(key_filter: Filter, q: int, bounds: Floats) -> None:
    """Rule out the blocks that have no key within the query's limits."""
    _, least, greatest, low, high, missing = key_filter
    for j in range(len(least)):
        if not missing[q, j]:
            for b in range(len(bounds)):
                if not (greatest[j, b] >= low[q, j] and least[j, b] <= high[q, j]):
                    bounds[b] = np.inf


@jit
def _filter_rows(key_filter: Filter, q: int, block: int, sums: Floats) -> None:
    """Rule out the rows of a block whose keys are outside the query's limits."""
    keys, _, _, low, high, missing = key_filter
    for j in range(keys.shape[1]):
        for i in range(len(sums)):
            key = keys[block, j, i]
            taken = (low[q, j] <= key) & (key <= high[q, j]) | (missing[q, j] & np.isnan(key))
            sums[i] = sums[i] if taken else np.nan


@jit
def _keep(sums: Floats, rows: Ints, distances: Floats, nearest: Ints) -> None:
    """Insert a block's rows into the sorted list of the nearest rows so far."""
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
