"""Undo the precision that a tool lost on the way, so that its copies can be recognised."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from counterleak.core.types import Bools, Floats
from counterleak.stats.digits import MOST_DECIMALS, decimals_of

# What single precision takes from a number, and what the ten decimals of pandas' JSON do.
_RELATIVE, _ABSOLUTE = 2.0**-23, 1e-10


def may_be_rounded(numbers: Floats) -> Bools:
    """Return whether each number is in single precision, or written with few enough decimals."""
    return np.asarray((decimals_of(numbers) < MOST_DECIMALS) | (numbers.astype("f") == numbers))


def restore_precision(rows: pd.DataFrame, real: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Replace each number that is a rounded form of one in `real` by that number.

    `real` must hold members and non-members alike, so that this favours neither.
    """
    rows = rows.copy(deep=False)
    for name in rows.select_dtypes("float"):
        if not all(each[name].dtype.kind in "iuf" for each in real):
            continue
        known = np.unique(np.concatenate([each[name].dropna().to_numpy(float) for each in real]))
        if len(known):
            values = rows[name].to_numpy(float, na_value=np.nan)
            nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, values)]
            is_close = np.isclose(values, nearest, _RELATIVE, _ABSOLUTE) & may_be_rounded(values)
            # Arithmetic such as scaling and unscaling changes the last bits of a double.
            is_close |= np.isclose(values, nearest, 2.0**-46, 0)
            rows[name] = np.where(is_close, nearest, values)
    return rows
