"""Describe what a person can change: each feature, and the round values that they can aim for.

A feature is one column, or a one-hot group. Its *targets* are the values that advice may name.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.profile import duplicate_groups, same
from counterleak.core.types import Bools, Floats, Ints

# What each changed feature costs besides its distance, as a share of its whole range.
_PRICE_OF_A_CHANGE = 0.02
# What passing everybody else costs in a column with a long tail.
_PRICE_OF_RANK = 0.7
_QUANTILES = np.linspace(0, 1, 29)
_EVEN_POINTS = 20
_TAILS = np.array([0.002, 0.005, 0.01, 0.99, 0.995, 0.998])
MAX_TARGETS = len(_QUANTILES) + _EVEN_POINTS + len(_TAILS) + 4
_MOST_CATEGORIES = 200


@dataclass(frozen=True, eq=False, repr=False)
class Amount:
    """A numeric column. Its slots are its targets, then a code, and then a missing value."""

    columns: Ints
    # Round values, in rising order.
    targets: Floats
    # The share of the synthetic values below each target.
    ranks: Floats
    # The least and the greatest target that is well within the data.
    usual: tuple[float, float]
    decimals: float
    codes: Floats
    # Whether negative values look like codes, although none is declared.
    has_negative_codes: bool
    # The price of one unit, and of a change from a code or a missing value.
    price: float
    weight: float
    # Whether it is like an income, with no price or cap from the user. See `_has_long_tail`.
    has_long_tail: bool

    @classmethod
    def of(
        cls, column: int, values: Floats, compiled: CompiledConstraints, doubt: float
    ) -> Self | None:
        """Describe a column, of whose values the share `doubt` at each end may be privacy noise."""
        codes, decimals = compiled.codes.get(column, np.empty(0)), compiled.decimals[column]
        cells = values[:, column]
        cells = cells[~np.isnan(cells)]
        has_negative_codes = _negatives_are_codes(cells)
        cells = np.sort(cells[~np.isin(cells, codes) & ~(has_negative_codes & (cells < 0))])
        if not len(cells):
            return None
        usual = _usual_range(cells, doubt, decimals)
        targets = np.setdiff1d(_round_values(cells, usual, decimals), codes)
        if not len(targets):
            return None
        below = sum(np.searchsorted(cells, targets, side) for side in ("left", "right"))
        ranks = (below + 1) / (2 * len(cells) + 2)
        price, weight = compiled.prices[column], compiled.weights[column]
        is_default = bool(weight == 1)
        return cls(
            columns=np.array([column]),
            targets=targets,
            ranks=np.asarray(ranks),
            usual=usual,
            decimals=decimals,
            codes=codes,
            has_negative_codes=has_negative_codes,
            price=1 / (_plausible_span(cells) or 1) if is_default else price,
            weight=weight,
            has_long_tail=is_default
            and np.isnan(compiled.max_relative[column])
            and _has_long_tail(cells, decimals),
        )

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

    def costs(self, before: Floats, options: Floats) -> Floats:
        """Return the cost of moving each row (first axis) to each of its options."""
        own = self.amounts(before)[:, None]
        priced = self.price * abs(options - own)
        if self.has_long_tail:
            start, end = (np.interp(each, self.targets, self.ranks) for each in (own, options))
            priced = np.maximum(priced, _PRICE_OF_RANK * abs(end - start))
        return np.where(np.isnan(priced), self.weight, priced) + _PRICE_OF_A_CHANGE * self.weight

    def options(self, feasible_set: FeasibleSet, extremes: bool) -> Floats:
        """Return the targets open to each query, with NaN for others, and two at its limits."""
        least, most = self.targets[[0, -1]] if extremes else self.usual
        targets = self.targets[(least <= self.targets) & (self.targets <= most)]
        options, own = (
            np.tile(targets, (len(feasible_set.queries), 1)),
            self.amounts(feasible_set.queries)[:, None],
        )
        if (is_bounded := feasible_set.compiled.bounded == self.columns[0]).any():
            low, high = feasible_set.low[:, is_bounded], feasible_set.high[:, is_bounded]
            limits = np.hstack([low, high]).clip(least, most)
            with np.errstate(divide="ignore", invalid="ignore"):
                steps = 10 ** np.fmax(np.floor(np.log10(abs(limits - own) / 2)), -self.decimals)
                inwards = np.where([True, False], np.ceil(limits / steps), np.floor(limits / steps))
            options = np.hstack([options, inwards * steps])
            is_open = (low <= options) & (options <= high) & ~np.isin(options, self.codes)
            options = np.where(is_open, options, np.nan)
        return options

    def ceilings(self, before: Floats, growth: float) -> Floats:
        """Return the most that each row's amount may become. Only a long tail has a limit."""
        if not self.has_long_tail or np.isinf(growth):
            return np.full(len(before), np.inf)
        # Anybody may aim for an amount that nine in ten people have.
        modest = np.interp(0.1, self.ranks, self.targets)
        return np.asarray(np.maximum(growth * self.amounts(before), modest))

    def write(self, rows: Floats, positions: Ints, options: Floats) -> None:
        """Give the rows at `positions` these options."""
        rows[positions, self.columns[0]] = options


@dataclass(frozen=True, eq=False, repr=False)
class Category:
    """A categorical column or a one-hot group. Its slots are its categories, and one for others."""

    columns: Ints
    # The encoded cells of each category, most common first.
    cells: Floats
    # The positions in `cells` that advice may name.
    targets: Floats
    # The price of a change.
    weight: float

    @classmethod
    def of(cls, columns: Ints, values: Floats, compiled: CompiledConstraints) -> Self | None:
        axis = 0 if len(columns) > 1 else None
        cells, counts = np.unique(values[:, columns], axis=axis, return_counts=True)
        cells = cells.reshape(-1, len(columns))[np.argsort(-counts, kind="stable")]
        cells = cells[:_MOST_CATEGORIES]
        is_unset = np.isnan(cells) | np.isin(cells, compiled.codes.get(int(columns[0]), ()))
        targets = np.flatnonzero(~is_unset.any(axis=1)).astype(float)
        return cls(columns, cells, targets, compiled.weights[columns[0]]) if len(targets) else None

    @property
    def slot_count(self) -> int:
        return len(self.cells) + 1

    def slots(self, values: Floats) -> Ints:
        """Return each row's slot."""
        groups = duplicate_groups(np.vstack([self.cells, values[:, self.columns]]))
        return np.minimum(groups[len(self.cells) :], len(self.cells))

    def costs(self, before: Floats, options: Floats) -> Floats:
        """Return the cost of moving each row (first axis) to each of its options."""
        return np.full(options.shape, (1 + _PRICE_OF_A_CHANGE) * self.weight)

    def options(self, feasible_set: FeasibleSet, extremes: bool) -> Floats:
        """Return the most common targets that are open to each query, with NaN for others."""
        rows = np.zeros((len(self.targets), feasible_set.queries.shape[1]))
        self.write(rows, np.arange(len(rows)), self.targets)
        is_bounded = np.isin(feasible_set.compiled.bounded, self.columns)
        keys = feasible_set.keys(rows)[:, is_bounded]
        low, high = (each[:, None, is_bounded] for each in (feasible_set.low, feasible_set.high))
        is_open: Bools = np.asarray(((low <= keys) & (keys <= high)).all(axis=2))
        first = np.argsort(~is_open, axis=1, kind="stable")[:, :MAX_TARGETS]
        return np.where(np.take_along_axis(is_open, first, axis=1), self.targets[first], np.nan)

    def write(self, rows: Floats, positions: Ints, options: Floats) -> None:
        """Give the rows at `positions` these options."""
        rows[positions[:, None], self.columns] = self.cells[options.astype(np.intp)]


Feature = Amount | Category


def describe_features(values: Floats, compiled: CompiledConstraints, doubt: float) -> list[Feature]:
    """Describe every feature of the encoded synthetic rows that has a target."""
    features = [
        Amount.of(j, values, compiled, doubt)
        if compiled.is_amount[j]
        else Category.of(np.flatnonzero(compiled.leaders == j), values, compiled)
        for j in np.unique(compiled.leaders).tolist()
    ]
    return [each for each in features if each is not None]


def total_costs(features: Sequence[Feature], before: Floats, after: Floats) -> Floats:
    """Return the cost of each row's changes."""
    changed, totals = ~same(before, after), np.zeros(len(before))
    for feature in features:
        costs = feature.costs(before, after[:, feature.columns[:1]])[:, 0]
        totals += np.where(changed[:, feature.columns].any(axis=1), costs, 0)
    return totals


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


def _has_long_tail(cells: Floats, decimals: float) -> bool:
    """Return whether a few of the sorted `cells` are far larger than the rest, as with incomes.

    A share of such a column's range says little about how hard a change is.
    """
    low, middle, high = np.quantile(cells, [0.25, 0.5, 0.75])
    is_fine = not high - low < 100 * 10**-decimals
    return bool(is_fine and cells[0] >= 0 and cells[-1] - middle > 5 * (high - low) > 0)


def _plausible_span(cells: Floats) -> float:
    """Return the range of the sorted `cells`, without outliers on a logarithmic scale.

    Privacy noise scatters a few values between the powers of two around the data. That makes a
    narrow column, such as a year or a latitude, seem many times as wide as it is.
    """
    low, high = np.quantile(cells, [0.1, 0.9])
    if low * high > 0 and low < high:
        cells = cells.clip(*sorted([low * low / high, high * high / low]))
    return float(cells[-1] - cells[0])


def _usual_range(cells: Floats, doubt: float, decimals: float) -> tuple[float, float]:
    """Return the round ends of the sorted `cells`, without the share `doubt` at each end."""
    # A value that most rows have, such as 0, does not count, or it would hide all others.
    count = int(doubt * np.count_nonzero(cells != cells[len(cells) // 2]))
    low, high = cells[count], cells[-1 - count]
    slack = 0.08 * (high - low)
    lows, highs = np.array([low, high - slack]), np.array([low + slack, high])
    low, high = _roundest(np.array([low, high]), lows, highs, decimals)
    return low, high


def _round_values(cells: Floats, usual: tuple[float, float], decimals: float) -> Floats:
    """Return round numbers that cover the sorted `cells`, closer together where there are many."""
    inner = np.quantile(cells.clip(*usual), _QUANTILES, method="nearest")
    tails = np.quantile(cells, _TAILS, method="nearest")
    points = np.unique(np.concatenate([inner, np.linspace(*usual, _EVEN_POINTS), tails]))
    if len(points) == 1:
        return np.unique(cells[[0, -1]])
    tolerances = 0.6 * np.gradient(points)
    lows, highs = np.clip([points - tolerances, points + tolerances], cells[0], cells[-1])
    return np.union1d(_roundest(points, lows, highs, decimals), usual)


def _roundest(points: Floats, lows: Floats, highs: Floats, decimals: float) -> Floats:
    """Return the roundest number from each low to each high, near its point."""
    coarsest = int(np.ceil(np.log10(np.abs([lows, highs]).max() or 1)))
    finest = coarsest - 12 if np.isnan(decimals) else -int(decimals)
    found = points.round(-finest)
    for power in range(finest, coarsest + 1):
        for step in (10.0**power, 5 * 10.0**power):
            first, last = np.ceil(lows / step - 1e-9), np.floor(highs / step + 1e-9)
            rounded = (np.rint(points / step).clip(first, last) * step).round(-power)
            found = np.where(first <= last, rounded, found)
    return np.asarray(found + 0.0)
