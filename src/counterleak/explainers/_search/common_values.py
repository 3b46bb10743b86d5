"""The numbers and categories that a method may hand out without pointing at one person.

A column's maximum, or a quantile, is usually one person's exact value, and a rare category may be
one person's too. Methods that do not copy rows keep to the ranges and categories measured here.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.core.profile import (
    LEAST_SCALE,
    Profile,
    duplicate_groups,
    first_of_each,
    whole_codes,
)
from counterleak.core.types import Bools, Floats, Ints

# A value is common if this many rows have it. In a small table, a twentieth of the rows is enough.
_LEAST_ROWS = 10
# A round number is a multiple of a step, and a range spans at least this many steps.
_STEPS = 30
# A coarse table has at most this many different rows.
_COARSE = 300


@dataclass(frozen=True, eq=False, repr=False)
class CommonValues:
    """The range of each number, and the categories, that many training rows share."""

    # Each number's bounds. They are NaN where too few rows have a value at all.
    low: Floats
    high: Floats
    # By categorical column: whether each code is common, and last whether a missing value is.
    categories: dict[int, Bools]

    @classmethod
    def of(cls, profile: Profile, compiled: CompiledConstraints, values: Floats) -> Self:
        """Measure the encoded rows `values`. The bounds lie within the profile's ranges."""
        if len(people := one_per_person(values)) < len(values):
            values = values[people]
        values = compiled.without_codes(values)
        least = int(np.clip(len(values) // 20, 2, _LEAST_ROWS))
        low, high, categories = profile.low.copy(), profile.high.copy(), {}
        for j, column in enumerate(values.T):
            if j in profile.levels:
                slots = len(profile.levels[j]) + 1
                categories[j] = np.bincount(whole_codes(column) % slots, minlength=slots) >= least
            else:
                low[j], high[j] = _bounds(column, low[j], high[j], least, compiled.decimals[j])
        return cls(low, high, categories)

    @classmethod
    def everything(cls, profile: Profile) -> Self:
        """Allow the profile's whole ranges and all its categories, as the published methods do."""
        categories = {j: np.ones(len(each) + 1, bool) for j, each in profile.levels.items()}
        return cls(profile.low, profile.high, categories)

    def confine(self, values: Floats) -> Floats:
        """Clip numbers to their bounds, and replace rare categories with the first common one.

        A column that has no common value becomes missing.
        """
        confined = values.clip(self.low, self.high)
        for j, common in self.categories.items():
            other = common.argmax() if common[:-1].any() else np.nan
            confined[:, j] = np.where(common[whole_codes(values[:, j])], values[:, j], other)
        return confined


def one_per_person(values: Floats) -> Ints:
    """Return the positions of the rows, less the repeats that oversampling makes.

    In a coarse table, which has only a few different rows, equal rows are different people.
    """
    distinct = first_of_each(duplicate_groups(values))
    return distinct if len(distinct) > min(len(values) / 4, _COARSE) else np.arange(len(values))


def _bounds(
    column: Floats, low: float, high: float, least: int, decimals: float
) -> tuple[float, float]:
    """Return a range within `low` and `high` that `least` rows reach or pass at either end."""
    cells = column[~np.isnan(column)]
    if len(cells) < 3 * least:
        return np.nan, np.nan
    ends = np.partition(cells, [least - 1, -least])[[least - 1, -least]]
    low, high = ends.clip(low, high)
    if high - low <= LEAST_SCALE:
        return (low, high) if np.count_nonzero(cells == low) >= least else (np.nan, np.nan)
    power = 10.0 ** np.floor(np.log10((high - low) / _STEPS))
    step = max(
        each for each in (power, 2 * power, 5 * power) if each <= 1.001 * (high - low) / _STEPS
    )
    step = np.fmax(step, 10.0**-decimals)
    low, high = -_upper(-cells, -low, -high, step, least), _upper(cells, high, low, step, least)
    return (low, high) if low <= high else (np.nan, np.nan)


def _upper(cells: Floats, high: float, low: float, step: float, least: int) -> float:
    """Return `high` if many rows have it, or else a round number just below it."""
    if np.count_nonzero(cells == high) >= least:
        return high
    first = np.floor(high / step + 1e-9)
    candidates = step * (first - np.arange(1 + int(0.1 * (high - low) / step)))
    near = cells[cells >= candidates[-1] - step]
    # Prefer a round number that many rows have, or that none has.
    holders = (np.count_nonzero(np.abs(near - each) < 1e-4 * step) for each in candidates)
    return float(candidates[np.argmax([not 0 < count < least for count in holders])])
