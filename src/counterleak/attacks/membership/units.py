"""How attacks compare values."""

from dataclasses import replace

import numpy as np

from counterleak.core.profile import Profile
from counterleak.core.types import Floats


def standardised(profile: Profile) -> Profile:
    """The profile with each column's spread as its span, which an outlier sways less."""
    return replace(profile, low=np.zeros_like(profile.low), high=profile.spread)


def single(values: Floats) -> Floats:
    """A service may work in single precision, and its answers must still be recognised."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
