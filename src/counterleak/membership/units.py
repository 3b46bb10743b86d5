"""Attacks measure distance in standard deviations, which an outlier sways less than a range."""

from dataclasses import replace

import numpy as np

from counterleak.core.profile import Profile


def standardised(profile: Profile) -> Profile:
    """The profile with each column's spread as its span."""
    return replace(profile, low=np.zeros_like(profile.low), high=profile.spread)
