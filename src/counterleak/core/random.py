"""Provide named random streams, and noise that is a secret function of a row.

What one step draws never depends on which other steps ran.
"""

from numbers import Real

import numpy as np
import pandas as pd

from counterleak.core.types import Floats


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Return the generator for one named `purpose` of the seed."""
    return np.random.default_rng([seed, *purpose.encode()])


def keyed_uniform(rows: pd.DataFrame, secret: int, count: int) -> Floats:
    """Draw `count` numbers in (0, 1) for each row, which depend only on the row and the secret."""
    hashes = _row_keys(rows)
    salts = np.random.default_rng(secret).integers(2**63, size=count, dtype=np.uint64)
    mixed = pd.util.hash_array((hashes[:, None] ^ salts).ravel()).reshape(len(rows), count)
    return np.asarray(((mixed >> np.uint64(11)) + 0.5) / 2**53)


def secret_of(rows: pd.DataFrame) -> int:
    """Derive a secret that is the same after a restart, and cannot be known without the rows."""
    return int(_row_keys(rows).sum())


def _row_keys(rows: pd.DataFrame) -> np.ndarray:
    """Hash each row's values, whatever their dtypes, to seed its noise.

    Hashes can collide, so test rows for equality with `duplicate_groups` instead.
    """
    hashes = np.zeros(len(rows), np.uint64)
    for _, column in rows.items():
        codes, found = pd.factorize(column)
        if found.dtype.kind in "iuf":
            own = pd.util.hash_array(np.asarray(found, float) + 0.0)
        else:
            own = np.array([_value_key(each) for each in found], np.uint64)
        hashes = pd.util.hash_array(hashes ^ np.append(own, np.uint64(0))[codes])
    return hashes


def _value_key(value: object) -> np.uint64:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    cell = np.array([value], float) + 0.0 if is_number else np.array([str(value)], object)
    return np.uint64(pd.util.hash_array(cell, categorize=False)[0])
