"""What the model gives away with no explanation: it is surer of its training rows."""

import numpy as np

from counterleak.core.outsider import Outsider, People
from counterleak.core.types import Floats


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """The probability of the true class or, without labels, of the likeliest."""
    probabilities = np.nan_to_num(outsider.service.predict(targets.rows).probabilities)
    if targets.labels is None:
        return np.asarray(probabilities.max(axis=1))
    known = targets.labels >= 0
    return np.where(known, probabilities[np.arange(len(targets)), targets.labels], 0.0)
