"""Membership inference from predictions alone: a model is more confident on its training rows.

Some rows are easy for any model, so shadow models calibrate the confidence for each target, as in
LiRA (Carlini et al., 2022) and RMIA (Zarifzadeh, Liu and Shokri, 2024).
"""

import numpy as np
from scipy import special

from counterleak.attacks.membership.shadows import moments
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats
from counterleak.stats.roc import Roc, neutral

# Keeps the log-odds of a forest's 0 and 1 finite, and near those of its other answers.
_SMOOTHING = 1e-3


def plain(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Return the probability of the true class or, without labels, of the likeliest class."""
    return np.asarray(_signals(outsider.service, targets)[0])


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Score with the signal and calibration that do best when each shadow is attacked in turn."""
    saw = np.array([shadow.saw for shadow in outsider.shadows])
    signals = np.array([_signals(shadow.service, targets) for shadow in outsider.shadows])
    merit = np.zeros(())
    for victim in range(len(saw)):
        others = np.arange(len(saw)) != victim
        guesses = _calibrations(signals[victim], signals[others], saw[others])
        merit = merit + [Roc(neutral(each), saw[victim]).merit() for each in guesses]
    return _calibrations(_signals(outsider.service, targets), signals, saw)[merit.argmax()]


def _signals(service: Service, targets: People) -> Floats:
    """Return the probability of the true class, if that is known, and of the likeliest class."""
    probabilities = service.predict(targets.rows).probabilities
    likeliest = probabilities.max(axis=1)
    if targets.labels is None:
        return np.array([likeliest])
    true = probabilities[np.arange(len(targets)), targets.labels]
    return np.array([np.where(targets.labels >= 0, true, 0.0), likeliest])


def _calibrations(victim: Floats, shadows: Floats, saw: Bools) -> list[Floats]:
    """Return each signal raw, as offline and online LiRA scores, and as an RMIA ratio."""
    guesses = []
    for seen, expected in zip(victim, shadows.transpose(1, 0, 2), strict=True):
        typical = (moments(expected, saw)[0] + moments(expected, ~saw)[0]) / 2
        odds, usual = (
            special.logit((p + _SMOOTHING) / (1 + 2 * _SMOOTHING)) for p in (seen, expected)
        )
        (mean_in, spread_in), (mean_out, spread_out) = moments(usual, saw), moments(usual, ~saw)
        z_in, z_out = (odds - mean_in) / spread_in, (odds - mean_out) / spread_out
        ratio = (z_out**2 - z_in**2) / 2 + np.log(spread_out / spread_in)
        guesses += [seen, z_out, ratio, (seen + _SMOOTHING) / (typical + _SMOOTHING)]
    return guesses
