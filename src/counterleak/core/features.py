"""Encoded rows as inputs for learners: standardised numbers, and one slot per category."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints

# Rarer categories of a column share a slot, which bounds the size of every learner.
MAX_CATEGORIES = 250


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    numbers: Floats
    # For each categorical column, the slot that is set in a one-hot vector of length `width`.
    slots: Ints
    width: int

    def one_hot(self) -> sparse.csr_array:
        count, per_row = self.slots.shape
        ones = np.ones(self.slots.size, np.float32)
        starts = np.arange(count + 1) * per_row
        return sparse.csr_array((ones, self.slots.ravel(), starts), shape=(count, self.width))


def ranked_codes(codes: Floats) -> Floats:
    """Category codes with all rare and unseen ones merged."""
    return np.where((codes < 0) | (codes >= MAX_CATEGORIES), MAX_CATEGORIES, codes)


def featurise(profile: Profile, values: Floats) -> Features:
    categorical = profile.schema.categorical
    scaled = np.empty_like(values, np.float32)
    np.subtract(values, profile.centre, out=scaled, casting="same_kind")
    scaled /= profile.spread.astype(np.float32)
    missing = np.isnan(scaled)
    np.copyto(scaled, 0.0, where=missing)
    numbers: Floats = scaled[:, ~categorical] if categorical.any() else scaled
    if (flagged := profile.has_missing & ~categorical).any():
        numbers = np.hstack([numbers, missing[:, flagged]])

    # After a column's own slots come one for any other category and one for a missing value.
    known = np.array([min(len(each), MAX_CATEGORIES) for each in profile.levels.values()], int)
    codes = np.minimum(ranked_codes(values[:, categorical]), known)
    starts = np.cumsum(known + 2) - (known + 2)
    slots = np.where(np.isnan(codes), known + 1, codes) + starts
    return Features(numbers, slots.astype(np.int32), int((known + 2).sum()))
