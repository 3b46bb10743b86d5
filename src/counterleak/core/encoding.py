"""Turn encoded rows into inputs for learners: standardised numbers, and a slot per category."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints

# Rarer categories of a column share a slot, which bounds the size of every learner.
MAX_CATEGORIES = 250


@dataclass(frozen=True, eq=False, repr=False)
class Features:
    """A learner's inputs, with the one-hot part stored as the positions of its ones."""

    numbers: Floats
    # For each categorical column, the slot that is set in a one-hot vector of length `width`.
    slots: Ints
    width: int

    def one_hot(self) -> sparse.csr_array:
        count, per_row = self.slots.shape
        ones = np.ones(self.slots.size, np.float32)
        starts = np.arange(count + 1) * per_row
        return sparse.csr_array((ones, self.slots.ravel(), starts), shape=(count, self.width))

    def __matmul__(self, weights: Floats) -> Floats:
        """Multiply the numbers and the one-hot vector, side by side, with `weights`."""
        count = self.numbers.shape[1]
        product: Floats = self.numbers @ weights[:count]
        for slots in self.slots.T:
            product += weights[count:].take(slots, axis=0)
        return product

    def __getitem__(self, rows: slice) -> "Features":
        return Features(self.numbers[rows], self.slots[rows], self.width)


def ranked_codes(codes: Floats) -> Floats:
    """Merge the codes of all rare and unseen categories into one."""
    return np.where((codes < 0) | (codes >= MAX_CATEGORIES), MAX_CATEGORIES, codes)


class Layout:
    """The order of a learner's inputs: numbers, then missing-value flags, then category slots."""

    def __init__(self, profile: Profile, most_categories: int = MAX_CATEGORIES) -> None:
        self.profile = profile
        # Positions of columns, in the order of their inputs.
        self.numeric: Ints = np.flatnonzero(~profile.schema.categorical)
        self.flagged: Ints = self.numeric[profile.has_missing[self.numeric]]
        self.categorical: Ints = np.flatnonzero(profile.schema.categorical)
        # After a column's own slots come one for any other category and one for a missing value.
        self.known: Ints = np.array(
            [min(len(profile.levels[j]), most_categories) for j in self.categorical.tolist()], int
        )
        self.starts: Ints = np.cumsum(self.known + 2) - (self.known + 2)
        self.first_slot = len(self.numeric) + len(self.flagged)
        # For each input, the column that it comes from.
        self.columns: Ints = np.concatenate(
            [self.numeric, self.flagged, self.categorical.repeat(self.known + 2)]
        )
        self.size = len(self.columns)
        self.centre = profile.centre[self.numeric]
        self.spread = profile.spread[self.numeric].astype(np.float32)

    def features(self, values: Floats) -> Features:
        """Standardise the numbers of encoded rows, and find the slots of their categories."""
        plain = values[:, self.numeric] if len(self.categorical) else values
        numbers = np.empty(plain.shape, np.float32)
        np.subtract(plain, self.centre, out=numbers, casting="same_kind")
        numbers /= self.spread
        np.copyto(numbers, 0.0, where=np.isnan(numbers))
        if len(self.flagged):
            numbers = np.hstack([numbers, np.isnan(values[:, self.flagged])])
        slots = codes = values[:, self.categorical]
        if codes.size:
            slots = np.where(codes < 0, self.known, np.minimum(codes, self.known))
            slots = np.where(np.isnan(codes), self.known + 1, slots) + self.starts
        return Features(numbers, slots.astype(np.int32), self.size - self.first_slot)

    def active_inputs(self, features: Features) -> tuple[Ints, Floats]:
        """Return, for each cell of the rows, the one input that it sets and that input's value."""
        count, shape = len(self.numeric), (len(features.numbers), len(self.profile.centre))
        inputs, sizes = np.empty(shape, np.intp), np.ones(shape, np.float32)
        inputs[:, self.numeric] = np.arange(count)
        sizes[:, self.numeric] = features.numbers[:, :count]
        inputs[:, self.categorical] = features.slots + self.first_slot
        row, flag = np.nonzero(features.numbers[:, count:])
        inputs[row, self.flagged[flag]], sizes[row, self.flagged[flag]] = count + flag, 1
        return inputs, sizes

    def dense(self, values: Floats) -> Floats:
        """Return the inputs for encoded rows as one matrix."""
        features = self.features(values)
        inputs = np.zeros((len(values), self.size), np.float32)
        inputs[:, : self.first_slot] = features.numbers
        np.put_along_axis(inputs, features.slots + self.first_slot, 1, axis=1)
        return inputs
