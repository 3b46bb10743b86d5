"""What each feature of each query may move to, and at what price.

Rows are *folded* here: a one-hot group is one category in its first column, whose last code means
that no member is set. The group's other columns hold 0 and never move.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints, Group
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.common_values import CommonValues
from counterleak.models.structure.forms import LinearModel, Structure

# A column without a precision of its own moves in steps of about this share of its usual spread.
_FINEST = 1e-6


def fold(compiled: CompiledConstraints, values: Floats) -> Floats:
    """Fold encoded rows. A group that is not one-hot becomes a missing value."""
    folded = values.copy()
    for group in compiled.groups:
        chosen, count = group.chosen(values), len(group.columns)
        folded[:, group.columns] = 0.0
        folded[:, group.columns.min()] = np.where(chosen == -2, np.nan, chosen % (count + 1))
    return folded


def unfold(compiled: CompiledConstraints, folded: Floats) -> Floats:
    """Turn folded rows back into encoded ones."""
    values = folded.copy()
    for group in compiled.groups:
        values[:, group.columns] = group.cells(folded[:, group.columns.min()].astype(np.intp))
    return values


def _every_choice(group: Group) -> Floats:
    return group.cells(np.arange(len(group.columns) + 1))


def folded_structure(structure: Structure, groups: list[Group]) -> Structure:
    """Return the same model over folded rows."""
    for group in groups:
        leader, cells = int(group.columns.min()), _every_choice(group)
        levels = structure.levels.copy()
        levels[group.columns], levels[leader] = 0, len(cells)
        if isinstance(structure, LinearModel):
            rows = np.zeros((len(cells), len(levels)))
            rows[:, group.columns] = cells
            tables = {j: each for j, each in structure.categories.items() if j not in group.columns}
            tables[leader] = structure.terms(rows)[:, group.columns].sum(axis=1)
            weights = structure.weights.copy()
            weights[group.columns] = 0.0
            structure = replace(structure, levels=levels, weights=weights, categories=tables)
            continue
        nodes = np.flatnonzero(np.isin(structure.column, group.columns))
        member = (structure.column[nodes, None] == group.columns).argmax(axis=1)
        known, width = structure.left_categories.shape
        sets = np.pad(structure.left_categories, ((0, len(nodes)), (0, max(len(cells) - width, 0))))
        for code, choice in enumerate(cells):
            sets[known:, code] = structure.goes_left(nodes, choice[member])
        column, category_set = structure.column.copy(), structure.category_set.copy()
        column[nodes], category_set[nodes] = leader, known + np.arange(len(nodes))
        structure = replace(
            structure, levels=levels, column=column, category_set=category_set, left_categories=sets
        )
    return structure


@np.errstate(over="ignore", invalid="ignore")
def multiples(values: Floats, steps: Floats | float, upward: bool) -> Floats:
    """Round values up or down to multiples of `steps`, which are powers of ten."""
    counts = values / steps
    nearest = np.rint(counts)
    # A decimal is not exact in binary, and counts as the multiple that it stands for.
    is_multiple = np.isclose(counts, nearest, rtol=1e-14, atol=1e-9)
    counts = np.where(is_multiple, nearest, np.ceil(counts) if upward else np.floor(counts))
    fractions = counts / np.rint(1 / np.minimum(steps, 1))
    return np.asarray(np.where(np.less(steps, 1), fractions, counts * steps))


@dataclass(frozen=True, eq=False, repr=False)
class Grid:
    """The values that answers may use: common ones, at each column's precision."""

    common: CommonValues
    # Each number's least step, and a power of ten near the spread of most of its values.
    steps: Floats
    scales: Floats

    @classmethod
    def of(cls, compiled: CompiledConstraints, common: CommonValues, values: Floats) -> Self:
        """Measure the encoded training rows. `common` is of their folded form."""
        scales = np.ones(values.shape[1])
        for j, column in enumerate(compiled.without_codes(values[:: 1 + len(values) // 20_000]).T):
            if len(distinct := np.unique(column[~np.isnan(column)])) > 1:
                spread = np.ptp(np.quantile(distinct, [0.1, 0.9]))
                scales[j] = 10.0 ** np.floor(np.log10(spread))
        steps = np.where(np.isnan(compiled.decimals), _FINEST * scales, 10.0**-compiled.decimals)
        return cls(common, steps, scales)


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """The moves of some queries. Arrays have one row for each query."""

    compiled: CompiledConstraints
    steps: Floats
    # The folded queries, whether each cell may stay, and whether it is an amount to move from.
    own: Floats
    may_stay: Bools
    has_size: Bools
    # The least and greatest value that each number may move to. They are NaN if there is none.
    low: Floats
    high: Floats
    # By categorical column: whether each query may move to each code.
    allowed: dict[int, Bools]
    max_changes: int | None

    @classmethod
    def of(cls, grid: Grid, feasible_set: FeasibleSet, from_outside: bool) -> Self:
        """With `from_outside`, a value beyond the common range may stop short of that range."""
        compiled, values, common = feasible_set.compiled, feasible_set.queries, grid.common
        own, may_stay = fold(compiled, values), feasible_set.permits(values)
        amounts = np.where(compiled.is_amount, compiled.without_codes(values), np.nan)
        least, most = np.full((2, *values.shape), [[[-np.inf]], [[np.inf]]])
        least[:, compiled.bounded], most[:, compiled.bounded] = feasible_set.low, feasible_set.high
        allowed = {}
        for j, is_common in common.categories.items():
            allowed[j] = np.tile(is_common[:-1], (len(values), 1))
            if j in feasible_set.ranks and not any(j in each.columns for each in compiled.groups):
                ranks = feasible_set.ranks[j][: len(is_common) - 1]
                allowed[j] &= (least[:, j, None] <= ranks) & (ranks <= most[:, j, None])
        for group in compiled.groups:
            leader = int(group.columns.min())
            for j in group.columns.tolist():
                allowed.pop(j, None)
            options = np.column_stack([feasible_set.options(group), feasible_set.may_empty(group)])
            allowed[leader] = options & common.categories[leader]
            stays = (options & (own[:, leader, None] == np.arange(options.shape[1]))).any(axis=1)
            may_stay[:, group.columns], may_stay[:, leader] = True, stays

        low, high = common.low, common.high
        if from_outside:
            low, high = np.fmin(low, amounts), np.fmax(high, amounts)
        low, high = low.clip(least, most), high.clip(least, most)
        low, high = multiples(low, grid.steps, True), multiples(high, grid.steps, False)
        # A value that must move, as into a range beyond the common one, takes the nearest step.
        inside = multiples(least, grid.steps, True), multiples(most, grid.steps, False)
        low, high = np.minimum(low, inside[1]), np.maximum(high, inside[0])
        moves = compiled.is_amount & (low <= high) & (inside[0] <= inside[1])
        low, high = np.where(moves, low, np.nan), np.where(moves, high, np.nan)
        has_size = ~np.isnan(amounts)
        cap = feasible_set.max_changes
        return cls(compiled, grid.steps, own, may_stay, has_size, low, high, allowed, cap)

    def take(self, rows: Ints | slice) -> Self:
        """Select queries."""
        arrays = ("own", "may_stay", "has_size", "low", "high")
        allowed = {j: each[rows] for j, each in self.allowed.items()}
        return replace(self, allowed=allowed, **{key: getattr(self, key)[rows] for key in arrays})

    def prices(self, columns: Ints, targets: Floats) -> Floats:
        """Return the price of moving each of `columns` to its target, whether or not it may."""
        sizes = np.abs(targets - self.own[:, columns]) * self.compiled.prices[columns]
        return np.where(self.has_size[:, columns], sizes, self.compiled.weights[columns])

    def next_values(self) -> tuple[Floats, Floats]:
        """Return the nearest allowed value below each amount and above it, or NaN for none."""
        below = multiples(self.own - self.steps * 1e-3, self.steps, False)
        above = multiples(self.own + self.steps * 1e-3, self.steps, True)
        below, above = np.minimum(below, self.high), np.maximum(above, self.low)
        return (
            np.where(self.has_size & (below >= self.low), below, np.nan),
            np.where(self.has_size & (above <= self.high), above, np.nan),
        )

    def within_rules(self) -> Self:
        """Limit each column of a rule to what the rule allows while its other columns stay."""
        low, high = self.low.copy(), self.high.copy()
        for columns, rule in self.compiled.rules:
            weights, own = np.array(list(rule.weights.values())), self.own[:, columns]
            excess = np.where(self.has_size[:, columns], own, np.nan) @ weights + rule.constant
            limit = own - excess[:, None] / weights
            limit -= rule.strict * np.sign(weights) * self.steps[columns] * 1e-3
            ceiling = np.where(rule.equal | (weights > 0), limit, np.nan)
            floor = np.where(rule.equal | (weights < 0), limit, np.nan)
            ceiling = multiples(ceiling, self.steps[columns], False)
            floor = multiples(floor, self.steps[columns], True)
            high[:, columns] = np.where(ceiling < high[:, columns], ceiling, high[:, columns])
            low[:, columns] = np.where(floor > low[:, columns], floor, low[:, columns])
        moves = low <= high
        return replace(self, low=np.where(moves, low, np.nan), high=np.where(moves, high, np.nan))
