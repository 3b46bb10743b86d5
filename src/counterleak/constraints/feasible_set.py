"""The rows that each query may become. Every explainer's constraints are enforced here.

Limits on single columns are intervals of *keys*. A number is its own key. A category's key is its
rank among the allowed ones, or -1 if it is not allowed. A special value (see `codes`) has the key
NaN, like a missing value: a query may keep its own, and nothing else may move to one.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints, Group, cells_among
from counterleak.constraints.specification import Rule
from counterleak.core.dtypes import limits_of, narrow_floats
from counterleak.core.profile import Profile, same, whole_codes
from counterleak.core.schema import class_name
from counterleak.core.types import Bools, Floats, Ints

_RULE_PASSES = 3
# Sums of decimals are not exact in binary, so an equation holds to this share of its terms.
_EQUALITY = 1e-6


@dataclass(frozen=True, eq=False, repr=False)
class FeasibleSet:
    """The rows that each query may become. Methods expect one row of `values` per query."""

    compiled: CompiledConstraints
    queries: Floats
    # Per query, for each of `compiled.bounded`: the least and the greatest key.
    low: Floats
    high: Floats
    # By column: the key of each category's code, and the dtype of floats narrower than 64 bits.
    ranks: dict[int, Floats]
    narrow: dict[int, Any]
    # By column: its special values, including any category that only the queries have.
    codes: dict[int, Floats]
    # The most features that may change, or None for any number.
    max_changes: int | None

    @classmethod
    def of(
        cls,
        compiled: CompiledConstraints,
        profile: Profile,
        queries: Floats,
        dtypes: Sequence[Any] = (),
    ) -> Self:
        """Build the feasible set of the queries, whose answers will be stored in `dtypes`."""
        narrow = narrow_floats(dtypes, profile.schema.categorical)
        bounded, ranks, codes = compiled.bounded, {}, compiled.codes_in(profile)
        low, high = compiled.low[bounded], compiled.high[bounded]
        for place, j in enumerate(bounded.tolist()):
            if j in profile.levels:
                ranks[j], low[place] = _ranks(profile, j, compiled.categories.get(j)), 0
                ranks[j][codes.get(j, np.empty(0)).astype(int)] = np.nan
            elif j in narrow:
                low[place], high[place] = limits_of(narrow[j], low[place], high[place])
        own = _keys(bounded, ranks, codes, queries)
        # A missing value cannot rise or fall. Its bounds become NaN, which admits no key.
        low = np.where(compiled.no_fall[bounded], np.maximum(low, own), low)
        high = np.where(compiled.no_rise[bounded], np.minimum(high, own), high)
        for place in np.flatnonzero(~np.isnan(compiled.max_relative[bounded])).tolist():
            j = int(bounded[place])
            least, most = _around(own[:, place], compiled.max_relative[j], narrow.get(j))
            low[:, place] = np.maximum(low[:, place], least)
            high[:, place] = np.minimum(high[:, place], most)
        return cls(compiled, queries, low, high, ranks, narrow, codes, compiled.max_changes)

    def take(self, rows: Ints | slice) -> Self:
        """Select or repeat queries, for instance to have one for each candidate."""
        return replace(self, queries=self.queries[rows], low=self.low[rows], high=self.high[rows])

    def keys(self, values: Floats) -> Floats:
        """Return the keys of the bounded columns."""
        return _keys(self.compiled.bounded, self.ranks, self.codes, values)

    def cost(self, values: Floats) -> Floats:
        """Return the total price of changing each query into its row."""
        return np.asarray(self.compiled.costs(self.queries, values).sum(axis=1))

    def count_changes(self, values: Floats) -> Ints:
        """Return how many features each row changes. A one-hot group counts once."""
        return np.asarray(self.compiled.changes(self.queries, values).sum(axis=1))

    def stored(self, values: Floats) -> Floats:
        """Return the values as the answers' dtypes will hold them."""
        values = values.copy() if self.narrow else values
        for j, kind in self.narrow.items():
            most = np.finfo(kind).max
            values[:, j] = values[:, j].clip(-most, most).astype(kind)
        return values

    def permits(self, values: Floats) -> Bools:
        """Return whether each cell is within its column's own limits."""
        bounded, keys = self.compiled.bounded, self.keys(values)
        still_unset = np.isnan(keys) & same(values[:, bounded], self.queries[:, bounded])
        permitted = np.ones(values.shape, bool)
        permitted[:, bounded] = ((self.low <= keys) & (keys <= self.high)) | still_unset
        return permitted

    def holds(self, values: Floats) -> Bools:
        """Return whether each row meets every limit, one-hot group and rule, and `max_changes`."""
        holds = self.permits(values).all(axis=1) & is_consistent(self.compiled, values)
        if self.max_changes is not None:
            holds &= self.count_changes(values) <= self.max_changes
        return np.asarray(holds)

    def project(self, values: Floats) -> Floats:
        """Return nearby rows that meet the constraints, if any do, at each column's precision.

        A missing cell takes the query's value, since nobody can act on advice to lose a value.
        So does a special value. `max_changes` is left to the method, which knows what each change
        is worth.
        """
        values = np.where(np.isnan(values) | cells_among(values, self.codes), self.queries, values)
        if not self.compiled.restrictive:
            return self._rounded(values)
        for group in self.compiled.groups:
            values[:, group.columns] = self._one_set(group, values)
        values = self._confined(values)
        for _ in range(_RULE_PASSES):
            if len(broken := np.flatnonzero(~_obeys_rules(self.compiled, values))):
                feasible_set = self.take(broken)
                for columns, rule in self.compiled.rules:
                    values[broken] = feasible_set._repaired(values[broken], columns, rule)
        return values

    def options(self, group: Group) -> Bools:
        """Return, for each query, which columns of `group` may be the one that is set."""
        must_stay = ~self._may_be(group, group.off)
        can_be_set = self._may_be(group, group.on) & ~np.isnan(group.on)
        return np.asarray(can_be_set & (must_stay.sum(axis=1, keepdims=True) == must_stay))

    def may_empty(self, group: Group) -> Bools:
        """Return whether each query may move to the dropped level, which has no column set."""
        return np.asarray(self._may_be(group, group.off).all(axis=1) & group.may_be_empty)

    def _may_be(self, group: Group, cells: Floats) -> Bools:
        trial = self.queries.copy()
        trial[:, group.columns] = cells
        return self.permits(trial)[:, group.columns]

    def _rounded(self, values: Floats, steps: Floats | float = 0.0) -> Floats:
        rounded = self.stored(self.compiled.rounded(values, steps))
        return np.where(values == self.queries, values, rounded)

    def _confined(self, values: Floats) -> Floats:
        """Move each cell into its column's limits, at its column's precision."""
        bounded = self.compiled.bounded
        values = values.copy()
        is_number = ~np.isin(bounded, list(self.ranks))
        numbers, low, high = bounded[is_number], self.low[:, is_number], self.high[:, is_number]
        is_code = cells_among(values, self.codes) & (values == self.queries)
        values[:, numbers] = np.minimum(np.maximum(values[:, numbers], low), high)
        np.copyto(values, self.queries, where=is_code)
        # Rounding may cross a limit, and then goes the other way.
        rounded, steps = self._rounded(values)[:, numbers], np.zeros(values.shape)
        steps[:, numbers] = (rounded < low).astype(float) - (rounded > high)
        values = self._rounded(values, steps)
        values = np.where(self.permits(values), values, self.queries)
        # Where the query's own category is barred too, take the commonest one that is not.
        for j, ranks in self.ranks.items():
            if len(barred := np.flatnonzero(~self.permits(values)[:, j])):
                place = np.searchsorted(bounded, j)
                low, high = self.low[barred, place, None], self.high[barred, place, None]
                codes = np.flatnonzero(ranks >= 0)
                allowed = (low <= ranks[codes]) & (ranks[codes] <= high)
                values[barred, j] = codes[allowed.argmax(axis=1)]
        return values

    def _one_set(self, group: Group, values: Floats) -> Floats:
        """Return the group's cells with one allowed column set, as close to `values` as can be."""
        own = group.chosen(self.queries)
        is_own = own[:, None] == np.arange(len(group.columns))
        # A newly set member beats the query's own, which beats any that is not set.
        merit = (values[:, group.columns] == group.on) * np.where(is_own, 1, 3) + is_own
        chosen = np.where(self.options(group), merit, -1).argmax(axis=1)
        if group.may_be_empty:
            # The dropped level, if it was asked for, or if it is the query's and no member will do.
            stays = (own == -1) & ~(self.options(group) & (merit > 0)).any(axis=1)
            chosen[self.may_empty(group) & (stays | (group.chosen(values) == -1))] = -1
        return group.cells(chosen)

    def _repaired(self, values: Floats, columns: Ints, rule: Rule) -> Floats:
        """Shift the rule's columns one by one until it holds, starting with unchanged columns."""
        unchanged = same(values, self.queries)
        for turn in (unchanged, ~unchanged):
            for j, weight in zip(columns, rule.weights.values(), strict=True):
                # The nearest value at the column's precision may fall short, and the next will not.
                for overshoot in (0, 1):
                    excess, obeyed = _excess(self.compiled.without_codes(values), columns, rule)
                    rows = np.flatnonzero(~obeyed & turn[:, j])
                    step = np.nan_to_num(10.0 ** -self.compiled.decimals[j])
                    step = np.maximum(step, _EQUALITY * (np.abs(values[rows, j]) + _EQUALITY))
                    values[rows, j] -= excess[rows] / weight
                    values[rows, j] -= overshoot * (not rule.equal) * np.sign(weight) * step
                    values[rows] = self.take(rows)._confined(values[rows])
        return values


def is_consistent(compiled: CompiledConstraints, values: Floats) -> Bools:
    """Return whether each row obeys every rule, and is valid in every one-hot group."""
    consistent = _obeys_rules(compiled, values)
    for group in compiled.groups:
        consistent &= group.chosen(values) >= (-1 if group.may_be_empty else 0)
    return consistent


def _obeys_rules(compiled: CompiledConstraints, values: Floats) -> Bools:
    """Return whether each row obeys every rule between columns."""
    obeyed, values = np.ones(len(values), bool), compiled.without_codes(values)
    for columns, rule in compiled.rules:
        obeyed &= _excess(values, columns, rule)[1]
    return obeyed


def _excess(values: Floats, columns: Ints, rule: Rule) -> tuple[Floats, Bools]:
    """Return how far the rule's sum is above zero, and whether it is obeyed or lacks a value."""
    parts = values[:, columns] * list(rule.weights.values())
    excess = parts.sum(axis=1) + rule.constant
    if rule.equal:
        return excess, ~(np.abs(excess) > _EQUALITY * np.abs(parts).max(axis=1))
    return excess, ~(excess >= 0 if rule.strict else excess > 0)


def _ranks(profile: Profile, column: int, allowed: list[str] | None) -> Floats:
    levels = profile.levels[column]
    if allowed is None:
        return np.arange(len(levels), dtype=float)
    ranks = {name: rank for rank, name in enumerate(allowed)}
    return np.array([ranks.get(class_name(each), -1) for each in levels], float)


def _around(own: Floats, share: float, narrow: Any) -> tuple[Floats, Floats]:
    """Return the bounds within `share` of each value, moved inwards to fit a `narrow` dtype."""
    ends = own + np.array([[-share], [share]]) * np.abs(own)
    if narrow is not None:
        stored = ends.clip(np.finfo(narrow).min, np.finfo(narrow).max).astype(narrow)
        beyond = np.abs(stored - own) > np.abs(ends - own)
        ends = np.where(beyond, np.nextafter(stored, own.astype(narrow)), stored).astype(float)
    return ends[0], ends[1]


def _keys(
    bounded: Ints, ranks: dict[int, Floats], codes: dict[int, Floats], values: Floats
) -> Floats:
    keys = values[:, bounded]
    for j, known in ranks.items():
        keys[:, np.searchsorted(bounded, j)] = np.append(known, np.nan)[whole_codes(values[:, j])]
    if codes:
        keys[cells_among(values, codes)[:, bounded]] = np.nan
    return keys
