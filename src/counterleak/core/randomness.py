"""Named random streams: what one step draws never depends on which other steps ran."""

import numpy as np


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([seed, *purpose.encode()])
