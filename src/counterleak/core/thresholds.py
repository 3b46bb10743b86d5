"""Estimate a service's decision threshold from its answers, as any outsider can."""

import numpy as np

from counterleak.core.service import REFUSED, Predictions
from counterleak.core.types import Floats


def leads(probabilities: Floats) -> Floats:
    """Return each class's lead: its log-odds against the most probable other class."""
    logs = np.log(probabilities + 1e-9)
    second, first = np.sort(logs, axis=1)[:, -2:].T[:, :, None]
    return np.asarray(logs - np.where(logs == first, second, first))


def boundaries(predictions: Predictions) -> Floats:
    """Estimate the lead at which each class is decided: the nearest to 0 that fits the answers."""
    scored = predictions.classes != REFUSED
    lead = leads(predictions.probabilities[scored])
    decided = predictions.classes[scored, None] == np.arange(lead.shape[1])
    lowest_decided = np.min(lead, axis=0, where=decided, initial=np.inf)
    highest_other = np.max(lead, axis=0, where=~decided, initial=-np.inf)
    return np.asarray(np.clip(0.0, np.minimum(highest_other, lowest_decided), lowest_decided))


def recentred(predictions: Predictions) -> Floats:
    """Reweight the probabilities so that the decided class is the most probable one."""
    # Rounding may have left a row with nothing but zeros.
    weighted = (predictions.probabilities + 1e-12) * np.exp(-np.minimum(boundaries(predictions), 0))
    return np.asarray(weighted / weighted.sum(axis=1, keepdims=True))
