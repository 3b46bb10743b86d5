"""Named random streams: what one step draws never depends on which other steps ran."""

import numpy as np
import pandas as pd

from counterleak.core.types import Floats


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])


def keyed_uniform(rows: pd.DataFrame, secret: int, count: int) -> Floats:
    """For each row, `count` numbers between 0 and 1 that depend only on the row and the secret."""
    hashes = pd.util.hash_pandas_object(rows, index=False).to_numpy()
    salts = np.random.default_rng(secret).integers(2**63, size=count, dtype=np.uint64)
    mixed = pd.util.hash_array((hashes[:, None] ^ salts).ravel()).reshape(len(rows), count)
    return np.asarray(((mixed >> np.uint64(11)) + 0.5) / 2**53)
