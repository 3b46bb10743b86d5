"""Named random streams: what one step draws never depends on which other steps ran."""

from numbers import Real

import numpy as np
import pandas as pd

from counterleak.core.types import Floats


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])


def keyed_uniform(rows: pd.DataFrame, secret: int, count: int) -> Floats:
    """For each row, `count` numbers between 0 and 1 that depend only on the row and the secret."""
    hashes = _hashes(rows)
    salts = np.random.default_rng(secret).integers(2**63, size=count, dtype=np.uint64)
    mixed = pd.util.hash_array((hashes[:, None] ^ salts).ravel()).reshape(len(rows), count)
    return np.asarray(((mixed >> np.uint64(11)) + 0.5) / 2**53)


def secret_of(rows: pd.DataFrame) -> int:
    """A number that only those who hold all the rows can know, and that a restart keeps."""
    return int(_hashes(rows).sum())


def _hashes(rows: pd.DataFrame) -> np.ndarray:
    """The same for equal values, whatever their dtype."""
    hashes = np.zeros(len(rows), np.uint64)
    for _, column in rows.items():
        codes, found = pd.factorize(column)
        if found.dtype.kind in "iuf":
            own = pd.util.hash_array(np.asarray(found, float) + 0.0)
        else:
            own = np.array([_hash(each) for each in found], np.uint64)
        hashes = pd.util.hash_array(hashes ^ np.append(own, np.uint64(0))[codes])
    return hashes


def _hash(value: object) -> np.uint64:
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    cell = np.array([value], float) + 0.0 if is_number else np.array([str(value)], object)
    return np.uint64(pd.util.hash_array(cell, categorize=False)[0])
