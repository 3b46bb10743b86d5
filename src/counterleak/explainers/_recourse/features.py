"""Describe what a person can change: each feature, and the round values that they can aim for.

A feature is one column, or a one-hot group. Its *targets* are the values that advice may name.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import ndtri

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints

_QUANTILES = np.concatenate([[0.003, 0.01], np.linspace(0.025, 0.975, 29), [0.99, 0.997]])
_EVEN_POINTS = 14
MAX_TARGETS = len(_QUANTILES) + _EVEN_POINTS + 2
_MOST_CATEGORIES = 200


@dataclass(frozen=True, eq=False, repr=False)
class Amount:
    """A numeric column. Its slots are its targets, then a code, and then a missing value."""

    columns: Ints
    # Round values, in rising order.
    targets: Floats
    # The normal score of each target's rank among the synthetic values.
    ranks: Floats
    decimals: float
    codes: Floats
    # Whether negative values look like codes, although none is declared.
    has_negative_codes: bool

    @classmethod
    def of(cls, column: int, values: Floats, compiled: CompiledConstraints) -> Self:
        codes, decimals = compiled.codes.get(column, np.empty(0)), compiled.decimals[column]
        cells = values[:, column]
        cells = cells[~np.isnan(cells)]
        has_negative_codes = _negatives_are_codes(cells)
        cells = np.sort(cells[~np.isin(cells, codes) & ~(has_negative_codes & (cells < 0))])
        targets = np.setdiff1d(_round_values(cells, decimals), codes)
        below = sum(np.searchsorted(cells, targets, side) for side in ("left", "right"))
        ranks = ndtri((below + 1) / (2 * len(cells) + 2))
        return cls(np.array([column]), targets, ranks, decimals, codes, has_negative_codes)

    @property
    def slot_count(self) -> int:
        return len(self.targets) + 2

    def amounts(self, values: Floats) -> Floats:
        """Return the column, with NaN for each code."""
        cells = values[:, self.columns[0]]
        is_code = np.isin(cells, self.codes) | (self.has_negative_codes & (cells < 0))
        return np.where(is_code, np.nan, cells)

    def slots(self, values: Floats) -> Ints:
        """Return each row's slot. An amount is in that of the nearest target."""
        amounts = self.amounts(values)
        nearest = np.searchsorted((self.targets[1:] + self.targets[:-1]) / 2, amounts)
        unset = len(self.targets) + np.isnan(values[:, self.columns[0]])
        return np.where(np.isnan(amounts), unset, nearest)

    def options(self, feasible_set: FeasibleSet) -> Floats:
        """Return the targets open to each query, with NaN for others, and two at its limits."""
        options = np.tile(self.targets, (len(feasible_set.queries), 1))
        if not (is_bounded := feasible_set.compiled.bounded == self.columns[0]).any():
            return options
        low, high = feasible_set.low[:, is_bounded], feasible_set.high[:, is_bounded]
        own = self.amounts(feasible_set.queries)[:, None]
        limits = np.hstack([low, high]).clip(self.targets[0], self.targets[-1])
        with np.errstate(divide="ignore", invalid="ignore"):
            steps = 10 ** np.fmax(np.floor(np.log10(np.abs(limits - own) / 2)), -self.decimals)
            inwards = np.where([True, False], np.ceil(limits / steps), np.floor(limits / steps))
        options = np.hstack([options, inwards * steps])
        is_open = (low <= options) & (options <= high) & ~np.isin(options, self.codes)
        return np.where(is_open, options, np.nan)

    def write(self, rows: Floats, positions: Ints, options: Floats) -> None:
        """Give the rows at `positions` these options."""
        rows[positions, self.columns[0]] = options

    def shifted(self, values: Floats, shifts: Floats) -> Floats:
        """Return the column with each amount's rank moved by `shifts` standard deviations."""
        cells, amounts = values[:, self.columns[0]], self.amounts(values)
        ranks = np.interp(amounts, self.targets, self.ranks)
        moved = np.interp(ranks + shifts, self.ranks, self.targets)
        moved = moved if np.isnan(self.decimals) else moved.round(max(int(self.decimals), 0))
        is_inside = (self.targets[0] <= amounts) & (amounts <= self.targets[-1])
        return np.where(is_inside & ~np.isin(moved, self.codes), moved, cells)


@dataclass(frozen=True, eq=False, repr=False)
class Category:
    """A categorical column or a one-hot group. Its slots are its categories, and one for others."""

    columns: Ints
    # The encoded cells of each category, most common first.
    cells: Floats
    # The positions in `cells` that advice may name.
    targets: Floats

    @classmethod
    def of(cls, columns: Ints, values: Floats, compiled: CompiledConstraints) -> Self:
        axis = 0 if len(columns) > 1 else None
        cells, counts = np.unique(values[:, columns], axis=axis, return_counts=True)
        cells = cells.reshape(-1, len(columns))[np.argsort(-counts, kind="stable")]
        cells = cells[:_MOST_CATEGORIES]
        is_unset = np.isnan(cells) | np.isin(cells, compiled.codes.get(int(columns[0]), ()))
        return cls(columns, cells, np.flatnonzero(~is_unset.any(axis=1)).astype(float))

    @property
    def slot_count(self) -> int:
        return len(self.cells) + 1

    def slots(self, values: Floats) -> Ints:
        """Return each row's slot."""
        matches = same(values[:, None, self.columns], self.cells).all(axis=2)
        return np.where(matches.any(axis=1), matches.argmax(axis=1), len(self.cells))

    def options(self, feasible_set: FeasibleSet) -> Floats:
        """Return the most common targets that are open to each query, with NaN for others."""
        rows = np.zeros((len(self.targets), feasible_set.queries.shape[1]))
        self.write(rows, np.arange(len(rows)), self.targets)
        is_bounded = np.isin(feasible_set.compiled.bounded, self.columns)
        keys = feasible_set.keys(rows)[:, is_bounded]
        low, high = (each[:, None, is_bounded] for each in (feasible_set.low, feasible_set.high))
        is_open: Bools = ((low <= keys) & (keys <= high)).all(axis=2)
        first = np.argsort(~is_open, axis=1, kind="stable")[:, :MAX_TARGETS]
        return np.where(np.take_along_axis(is_open, first, axis=1), self.targets[first], np.nan)

    def write(self, rows: Floats, positions: Ints, options: Floats) -> None:
        """Give the rows at `positions` these options."""
        rows[positions[:, None], self.columns] = self.cells[options.astype(np.intp)]


Feature = Amount | Category


def describe_features(values: Floats, compiled: CompiledConstraints) -> list[Feature]:
    """Describe every feature of the encoded synthetic rows that has a target."""
    features = [
        Amount.of(j, values, compiled)
        if compiled.is_amount[j]
        else Category.of(np.flatnonzero(compiled.leaders == j), values, compiled)
        for j in np.unique(compiled.leaders).tolist()
    ]
    return [each for each in features if len(each.targets)]


def _negatives_are_codes(cells: Floats) -> bool:
    """Return whether the negative values cluster apart from the others, as -9 to -7 or -999 do.

    The negative values of a real amount are spread out, and reach up to zero.
    """
    sizes, others = -cells[cells < 0], cells[cells >= 0]
    if not len(sizes) or not len(others):
        return False
    small, large = np.quantile(sizes, [0.25, 0.9])
    # On a short scale, such as -2 to 2, the negative values cannot be spread out.
    is_short_scale = small < 3 and np.quantile(others, 0.99) <= 4 * large
    return bool(small >= 1 and large <= 2.5 * small and not is_short_scale)


def _round_values(cells: Floats, decimals: float) -> Floats:
    """Return round numbers that cover the sorted `cells`, closer together where there are many."""
    if not len(cells):
        return cells
    points = cells[(_QUANTILES * len(cells)).astype(int)]
    low, high = points[0], points[-1]
    if low == high:
        return np.unique(cells[[0, -1]])
    points = np.unique(np.append(points, np.linspace(low, high, _EVEN_POINTS)))
    tolerances = np.gradient(points) * 0.6
    coarsest = int(np.ceil(np.log10(high - low)))
    finest = coarsest - 12 if np.isnan(decimals) else -int(decimals)
    found = np.full(len(points), np.nan)
    # A rounder number replaces a finer one wherever it is near enough.
    for power in range(finest, max(coarsest, finest) + 1):
        for step in (10.0**power, 5 * 10.0**power):
            rounded = (np.rint(points / step) * step).round(-power) + 0.0
            is_near = (np.abs(rounded - points) <= tolerances) | np.isnan(found)
            found = np.where(
                is_near & (cells[0] <= rounded) & (rounded <= cells[-1]), rounded, found
            )
    return np.unique(found[~np.isnan(found)])
