"""Estimates with confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from counterleak.core.types import Bools, Floats, Ints


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


LEVEL = 0.95
# A generator that favours common rows meets real ones more often than a stranger does.
_ALLOWED_ODDS = 4


def proportion(share: float, count: float, level: float = LEVEL) -> Estimate:
    """Wilson's score interval, which stays honest near 0 and 1."""
    z2 = special.ndtri(0.5 + level / 2) ** 2
    centre = (share * count + z2 / 2) / (count + z2)
    half = np.sqrt(z2 * (share * (1 - share) * count + z2 / 4)) / (count + z2)
    return within_unit(share, centre - half, centre + half)


def within_unit(value: float, low: float, high: float) -> Estimate:
    """An estimate of a share, with bounds that lie in [0, 1] and enclose the value."""
    return Estimate(float(value), float(np.clip(low, 0, value)), float(np.clip(high, value, 1)))


def repeated_share(hits: Floats, strata: Ints, weights: Floats, level: float = LEVEL) -> Estimate:
    """A weighted mean of the strata's shares of hits, from repeats (axis 0) on the same rows.

    Both the repeats and the rows are samples, so the interval combines Student's over the first
    with Wilson's over the second, by adding their squared half-widths (Zou and Donner's MOVER).
    """
    groups = [hits[:, strata == stratum] for stratum in np.unique(strata)]
    weights = weights / weights.sum()
    by_repeat = weights @ [group.mean(axis=1) for group in groups]
    repeats = len(by_repeat)
    half = special.stdtrit(repeats - 1, 0.5 + level / 2) * by_repeat.std(ddof=1) / repeats**0.5
    shares = [proportion(group.mean(), group.shape[1], level) for group in groups]
    below = np.linalg.norm(weights * [share.value - share.low for share in shares])
    above = np.linalg.norm(weights * [share.high - share.value for share in shares])
    value = min(by_repeat.mean(), 1.0)
    return within_unit(value, value - np.hypot(half, below), value + np.hypot(half, above))


def far_beyond_chance(found: Bools, by_chance: Bools, least: float = 0.0) -> float:
    """The p-value for the odds of `found` being several times the most that `by_chance` allows.

    The rate by chance is taken to be `least` or more.
    """
    most = proportion(by_chance.mean(), len(by_chance), 0.99).high if len(by_chance) else 1.0
    most = min(max(most, least), 1.0)
    allowed = _ALLOWED_ODDS * most / (1 + (_ALLOWED_ODDS - 1) * most)
    return float(stats.binom.sf(found.sum() - 1, len(found), min(allowed, 1.0)))
