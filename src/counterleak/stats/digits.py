"""The precision that numbers are written with."""

import numpy as np

from counterleak.core.types import Floats, Ints

MOST_DECIMALS = 11
_LEAST_DECIMALS = -9


def decimals_of(numbers: Floats) -> Ints:
    """Return the fewest decimals that write each number: 2 for 0.25, and -3 for 45,000.

    A number that needs more, or is missing, gets `MOST_DECIMALS`. Zero gets 0.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        # A value that has been through single precision is its short decimal, to that precision.
        tolerance = np.abs(numbers) * np.where(
            numbers.astype(np.float32) == numbers, 2**-24, 2**-50
        )
        tolerance = np.where(numbers == np.rint(numbers), 0, tolerance)
        decimals = np.full(numbers.shape, MOST_DECIMALS)
        for count in range(MOST_DECIMALS - 1, _LEAST_DECIMALS - 1, -1):
            decimals[np.abs(np.round(numbers, count) - numbers) <= tolerance] = count
    return np.where(numbers == 0, 0, decimals)
