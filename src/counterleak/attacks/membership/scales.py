"""The scale and precision at which attacks compare values."""

from dataclasses import replace

import numpy as np

from counterleak.core.profile import Profile
from counterleak.core.types import Floats


def standardised(profile: Profile) -> Profile:
    """Return a profile that measures distances in spreads, and not in ranges."""
    return replace(profile, low=np.zeros_like(profile.low), high=profile.spread)


def to_float32(values: Floats) -> Floats:
    """Round to single precision, so that values still match if the service uses float32."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)
