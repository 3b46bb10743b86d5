"""Quantise rows to 16 bits, so that the neighbour search can rule out most rows quickly.

A distance in quantised steps exceeds the true one by at most one step per column, so the search
stays exact. A vector instruction compares four times as many steps as floats.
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
    """Quantise rows. Clipping, and categories that share a code, can only shorten a distance."""
    steps = np.zeros((len(values), _padded(values.shape[1])), np.uint16)
    for part in chunks(len(values), 2**16 // values.shape[1]):
        scaled = np.clip((values[part] - origin) * factor + _MIDDLE, 1, 2 * _MIDDLE - 1)
        scaled[:, categorical] = 1 + values[part, categorical] % (2 * _MIDDLE - 1)
        steps[part, : values.shape[1]] = np.nan_to_num(scaled) * STEPS
    return steps


def caps_for(values: Floats, categorical: Bools) -> Ints:
    """Return each column's largest distance in steps: 1 unit for categories or missing values."""
    counts_one = categorical | np.isnan(values).any(axis=0)
    caps = np.zeros(_padded(len(counts_one)), np.uint16)
    caps[: len(counts_one)] = np.where(counts_one, STEPS, _CAP)
    return caps


def _padded(columns: int) -> int:
    return -(-columns // 4) * 4
