"""Rows as 16-bit steps, of which a vector instruction compares four times as many as of floats.

A distance in steps exceeds the true one by at most one step per column. So it rules out most
blocks of rows, and the search stays exact.
"""

import numpy as np

from counterleak.core.parallel import chunks
from counterleak.core.types import Bools, Floats, Ints

BLOCK = 128
# Per unit of distance.
STEPS = 1_024
# Each column adds at most its cap, so that this many fit in 16 bits.
COLUMNS_PER_SUM = 16
_CAP = 2**16 // COLUMNS_PER_SUM - 1
_MIDDLE = 32


def coarsened(values: Floats, origin: Floats, factor: Floats, categorical: Bools) -> Ints:
    """Clipping, and categories that come to share a code, only ever shorten a distance."""
    steps = np.zeros((len(values), _padded(values.shape[1])), np.uint16)
    for part in chunks(len(values), 2**16 // values.shape[1]):
        units = np.clip((values[part] - origin) * factor + _MIDDLE, 1, 2 * _MIDDLE - 1)
        units[:, categorical] = 1 + values[part, categorical] % (2 * _MIDDLE - 1)
        steps[part, : values.shape[1]] = np.nan_to_num(units) * STEPS
    return steps


def caps_for(values: Floats, categorical: Bools) -> Ints:
    """A gap counts only 1 where it may be between categories, or from a missing value."""
    counts_one = categorical | np.isnan(values).any(axis=0)
    caps = np.zeros(_padded(len(counts_one)), np.uint16)
    caps[: len(counts_one)] = np.where(counts_one, STEPS, _CAP)
    return caps


def _padded(columns: int) -> int:
    return -(-columns // 4) * 4
