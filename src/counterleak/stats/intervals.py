"""Estimates with confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from counterleak.core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Estimate:
    """An estimate with its 95% confidence interval.

    Attributes
    ----------
    value : float
        The point estimate.
    low, high : float
        The lower and upper bounds of the interval.
    """

    value: float
    low: float
    high: float


LEVEL = 0.95
# A generator that favours common rows meets real ones more often than a stranger does.
_ALLOWED_ODDS = 4


def proportion(share: float, count: float, level: float = LEVEL) -> Estimate:
    """Return Wilson's score interval, which keeps its coverage near 0 and 1."""
    z2 = special.ndtri(0.5 + level / 2) ** 2
    centre = (share * count + z2 / 2) / (count + z2)
    half = np.sqrt(z2 * (share * (1 - share) * count + z2 / 4)) / (count + z2)
    return within_unit(share, centre - half, centre + half)


def within_unit(value: float, low: float, high: float) -> Estimate:
    """Return an estimate of a share, with bounds that lie in [0, 1] and enclose the value."""
    return Estimate(float(value), float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


def student_half_width(values: Floats, level: float = LEVEL) -> float:
    """Return half the width of Student's interval for the mean of two or more values."""
    quantile = special.stdtrit(len(values) - 1, 0.5 + level / 2)
    return float(quantile * values.std(ddof=1) / len(values) ** 0.5)


def repeated_share(hits: Floats, strata: Ints, weights: Floats, level: float = LEVEL) -> Estimate:
    """Estimate a weighted mean of the strata's hit rates, from repeats (axis 0) on the same rows.

    Both the repeats and the rows are samples. The interval combines Student's over the repeats with
    Wilson's over the rows, by adding their squared half-widths (Zou and Donner's MOVER).
    """
    groups = [hits[:, strata == stratum] for stratum in np.unique(strata)]
    weights = weights / weights.sum()
    by_repeat = weights @ [group.mean(axis=1) for group in groups]
    half = student_half_width(by_repeat, level)
    shares = [proportion(group.mean(), group.shape[1], level) for group in groups]
    below = np.linalg.norm(weights * [share.value - share.low for share in shares])
    above = np.linalg.norm(weights * [share.high - share.value for share in shares])
    value = min(by_repeat.mean(), 1.0)
    return within_unit(value, value - np.hypot(half, below), value + np.hypot(half, above))


def far_beyond_chance(found: Bools, by_chance: Bools, least: float = 0.0) -> float:
    """Test whether the odds of `found` exceed several times the upper bound for `by_chance`.

    The rate by chance is taken to be at least `least`. The result is a one-sided p-value.
    """
    most = proportion(by_chance.mean(), len(by_chance), 0.99).high if len(by_chance) else 1.0
    most = min(max(most, least), 1.0)
    allowed = _ALLOWED_ODDS * most / (1 + (_ALLOWED_ODDS - 1) * most)
    return float(stats.binom.sf(found.sum() - 1, len(found), min(allowed, 1.0)))
