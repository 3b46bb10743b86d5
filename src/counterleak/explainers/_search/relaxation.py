"""Rows as points in a continuous space, where a gradient can move them.

Numbers are standardised, and each categorical column is a one-hot block. A declared one-hot group
is first folded back into the single categorical column that it stands for. A row with no member
set has a missing value there.
"""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.encoding import Layout
from counterleak.core.profile import Profile, whole_codes
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.common_values import CommonValues

_GRID_ROWS = 256


@dataclass(frozen=True, eq=False, repr=False)
class Box:
    """The starting point of each query, and the bounds that it moves within."""

    start: Floats
    low: Floats
    high: Floats
    # The folded row that `start` stands for.
    origin: Floats

    def take(self, rows: Ints) -> "Box":
        return Box(self.start[rows], self.low[rows], self.high[rows], self.origin[rows])


class Relaxation:
    """Convert between encoded rows and points of the continuous space."""

    def __init__(self, profile: Profile, compiled: CompiledConstraints, extrapolates: bool) -> None:
        """Build the space. Numbers move within the profile's ranges.

        With `extrapolates`, declared ranges replace those, and a frozen outlier keeps its position.
        Without it, a special value enters the space as a missing one.
        """
        self._compiled, self._extrapolates = compiled, extrapolates
        self._groups = {int(group.columns.min()): group for group in compiled.groups}
        self.layout = layout = Layout(_folded(profile, compiled, extrapolates))
        # For each input, its one-hot block, or -1 if it is in none.
        self.blocks: Ints = np.full(layout.size, -1)
        self.blocks[layout.first_slot :] = np.arange(len(layout.known)).repeat(layout.known + 2)
        self.common = CommonValues.everything(layout.profile)
        self._is_restricted = False

    def restrict(self, people: Floats) -> None:
        """From now on, move rows only to values that are common among the encoded rows `people`."""
        self.common = CommonValues.of(self.layout.profile, self._compiled, self.fold(people))
        self._is_restricted = True

    def fold(self, values: Floats) -> Floats:
        """Replace each one-hot group with a category code in its first column."""
        folded = values.copy()
        for group in self._compiled.groups:
            chosen = group.chosen(values)
            folded[:, group.columns] = 0.0
            folded[:, group.columns.min()] = np.where(chosen < 0, np.nan, chosen)
        return folded

    def unfold(self, folded: Floats) -> Floats:
        """Turn the category codes that `fold` made back into one-hot groups."""
        values = folded.copy()
        for group in self._compiled.groups:
            values[:, group.columns] = group.cells(whole_codes(folded[:, group.columns.min()]))
        return values

    def confine(self, values: Floats) -> Floats:
        """Return the rows with common values in place of their extreme and rare ones."""
        return self._compiled.rounded(self.unfold(self.common.confine(self.fold(values))))

    def grid(self) -> Floats:
        """Return rows that run evenly through each column's common values."""
        folded = np.linspace(self.common.low, self.common.high, _GRID_ROWS)
        for j, levels in self.layout.profile.levels.items():
            folded[:, j] = np.arange(_GRID_ROWS) % len(levels) if len(levels) else np.nan
        return self.confine(self.unfold(folded))

    def points(self, values: Floats) -> Floats:
        """Convert rows to points, with numbers clipped to the profile's ranges."""
        folded, profile = self.fold(values), self.layout.profile
        clipped = folded.clip(profile.low, profile.high)
        if self._compiled.codes:
            is_code = self._compiled.is_code(folded)
            np.copyto(clipped, folded if self._extrapolates else np.nan, where=is_code)
        return self.layout.dense(np.where(profile.schema.categorical, folded, clipped))

    def box(self, feasible_set: FeasibleSet, values: Floats) -> Box:
        """Return the box around `values`, which hold one row per query of the feasible set."""
        layout, compiled = self.layout, self._compiled
        origin, numeric = self.fold(values), layout.numeric
        least, most = np.full((2, *values.shape), [[[-np.inf]], [[np.inf]]])
        least[:, compiled.bounded], most[:, compiled.bounded] = feasible_set.low, feasible_set.high
        for group in compiled.groups:
            least[:, group.columns] = most[:, group.columns] = 0.0
        least, most = least[:, numeric], most[:, numeric]
        own, low, high = origin[:, numeric], self.common.low[numeric], self.common.high[numeric]
        # A column with no common value stays as it is, unless the user gave it a range.
        low, high = (np.where(np.isnan(end), own, end) for end in (low, high))
        if self._extrapolates and self._is_restricted:
            # A query may start from its own value, unless that is too far out to come back from.
            near = np.abs(own - own.clip(low, high)) <= high - low
            low = np.where(near, np.minimum(low, own), low)
            high = np.where(near, np.maximum(high, own), high)
        if self._extrapolates:
            low = np.where(np.isfinite(compiled.low[numeric]), compiled.low[numeric], low)
            high = np.where(np.isfinite(compiled.high[numeric]), compiled.high[numeric], high)
            low, high = np.clip(low, least, most), np.clip(high, least, most)
        else:
            low, high = least.clip(low, high), most.clip(low, high)
        # A missing number stays missing.
        low, high = (np.where(np.isnan(own), np.nan, end) for end in (low, high))
        # A special value stays too, because it is no point on the column's scale.
        is_code, fixed = compiled.is_code(origin)[:, numeric], own if self._extrapolates else np.nan
        low, high = (np.where(is_code, fixed, end) for end in (low, high))
        origin[:, numeric] = own.clip(low, high)

        start = layout.dense(origin)
        box = Box(start, start.copy(), start.copy(), origin)
        for ends, values in ((box.low, low), (box.high, high)):
            ends[:, : len(numeric)] = np.nan_to_num((values - layout.centre) / layout.spread)
        for block, j in enumerate(layout.categorical.tolist()):
            first = layout.first_slot + layout.starts[block]
            slots = slice(first, first + layout.known[block] + 2)
            known = box.high[:, first : first + layout.known[block]]
            known[:] = np.maximum(known, self._choices(feasible_set, j, known.shape[1]))
            if j in self._groups and self.common.categories[j][-1]:
                box.high[feasible_set.may_empty(self._groups[j]), slots.stop - 1] = 1.0
            box.low[box.high[:, slots].sum(axis=1) > 1, slots] = 0.0
        return box

    def rows(self, points: Floats, box: Box) -> Floats:
        """Convert points to encoded rows. A value that did not move stays exact."""
        layout, count = self.layout, len(self.layout.numeric)
        folded = box.origin.copy()
        numbers = layout.centre + points[:, :count].astype(float) * layout.spread
        moved = points[:, :count] != box.start[:, :count]
        folded[:, layout.numeric] = np.where(moved, numbers, folded[:, layout.numeric])
        for block, j in enumerate(layout.categorical.tolist()):
            first = layout.first_slot + layout.starts[block]
            best = points[:, first : first + layout.known[block] + 2].argmax(axis=1)
            folded[:, j] = np.where(best < layout.known[block], best, folded[:, j])
            if j in self._groups:
                folded[best > layout.known[block], j] = np.nan
        return self.unfold(folded)

    def block_sums(self, points: Floats) -> Floats:
        """Return each one-hot slot's sum over its block. `points` holds one-hot slots only."""
        if not points.size:
            return points
        sums = np.add.reduceat(points, self.layout.starts, axis=1)
        return np.asarray(sums.repeat(self.layout.known + 2, axis=1))

    def _choices(self, feasible_set: FeasibleSet, column: int, count: int) -> Bools:
        """Return which of a folded column's first `count` categories each query may move to."""
        common = self.common.categories[column][:count]
        if column in self._groups:
            return np.asarray(feasible_set.options(self._groups[column])[:, :count] & common)
        if column not in feasible_set.ranks:
            return common
        place = np.searchsorted(self._compiled.bounded, column)
        ranks = feasible_set.ranks[column][:count]
        low, high = feasible_set.low[:, place, None], feasible_set.high[:, place, None]
        # A category that the user listed is public, however rare it is.
        common = common | (column in self._compiled.categories)
        return np.asarray((low <= ranks) & (ranks <= high) & common)


def _folded(profile: Profile, compiled: CompiledConstraints, keeps_codes: bool) -> Profile:
    """A group's first column holds its category, and its other columns become constants."""
    kinds, levels = list(profile.schema.kinds), dict(profile.levels)
    low, high, centre = profile.low.copy(), profile.high.copy(), profile.centre.copy()
    has_missing = profile.has_missing.copy()
    has_missing[[j for j in compiled.codes if compiled.is_amount[j] and not keeps_codes]] = True
    for group in compiled.groups:
        for j in group.columns.tolist():
            kinds[j], low[j], high[j], centre[j] = "numeric", 0.0, 0.0, 0.0
            levels.pop(j, None)
        first = int(group.columns.min())
        kinds[first], levels[first] = "categorical", pd.RangeIndex(len(group.columns))
        has_missing[first] = group.may_be_empty
    schema = replace(profile.schema, kinds=tuple(kinds))
    return Profile(schema, levels, low, high, centre, profile.spread, has_missing)
