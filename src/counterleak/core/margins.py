"""Read a service's decision threshold off its answers, as any outsider can."""

import numpy as np

from counterleak.core.service import REFUSED, Predictions
from counterleak.core.types import Floats


def leads(probabilities: Floats) -> Floats:
    """Each class's log-odds against the likeliest other class."""
    logs = np.log(probabilities + 1e-9)
    second, first = np.sort(logs, axis=1)[:, -2:].T[:, :, None]
    return np.asarray(logs - np.where(logs == first, second, first))


def boundaries(seen: Predictions) -> Floats:
    """The lead from which each class is decided: the one nearest to 0 that fits the answers."""
    scored = seen.classes != REFUSED
    lead = leads(seen.probabilities[scored])
    decided = seen.classes[scored, None] == np.arange(lead.shape[1])
    inside = np.min(lead, axis=0, where=decided, initial=np.inf)
    outside = np.max(lead, axis=0, where=~decided, initial=-np.inf)
    return np.asarray(np.clip(0.0, np.minimum(outside, inside), inside))


def recentred(seen: Predictions) -> Floats:
    """The probabilities, reweighted so that the decided class is the likeliest."""
    # Rounding may have left a row with nothing but zeros.
    weighted = (seen.probabilities + 1e-12) * np.exp(-np.minimum(boundaries(seen), 0))
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))
