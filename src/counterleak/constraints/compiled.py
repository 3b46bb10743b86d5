"""Constraints checked against a table, with positions and codes in place of names."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from counterleak.constraints.specification import Constraints, Rule, parse_rule
from counterleak.core.dtypes import narrow_floats
from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.profile import Profile, same
from counterleak.core.schema import class_name
from counterleak.core.types import Bools, Floats, Ints

# A column with more decimals than this counts as continuous.
_MOST_DECIMALS = 6
# Searches work in single precision, where a greater ratio of prices would lose the smaller one.
_MOST_RATIO = 1e4


@dataclass(frozen=True, eq=False, repr=False)
class Group:
    """One-hot columns, with each one's encoded value when it is set and when it is not."""

    columns: Ints
    on: Floats
    off: Floats
    # Whether training has rows with none set, as when a first category was dropped.
    may_be_empty: bool

    def chosen(self, values: Floats) -> Ints:
        """Return the column that is set in each row: -1 if none is, and -2 if it is not one-hot."""
        cells = values[:, self.columns]
        on = cells == self.on
        sound = (on | (cells == self.off)).all(axis=1) & (on.sum(axis=1) <= 1)
        return np.where(sound, np.where(on.any(axis=1), on.argmax(axis=1), -1), -2)

    def cells(self, chosen: Ints) -> Floats:
        """Return the group's encoded values for rows in which the column `chosen` is set."""
        return np.where(chosen[:, None] == np.arange(len(self.columns)), self.on, self.off)


class CompiledConstraints:
    """Constraints as arrays over a table's columns. They hold for every query alike."""

    def __init__(
        self, constraints: Constraints, profile: Profile, values: Floats, dtypes: Sequence[Any]
    ) -> None:
        """Check the constraints against the encoded training rows and their original dtypes."""
        self._schema = schema = profile.schema
        self._positions = {str(name): j for j, name in enumerate(schema.columns)}
        count = len(schema.columns)
        frozen = self._marked(constraints.frozen)
        # Whether each column is barred from falling, and from rising.
        self.no_fall: Bools = frozen | self._marked(constraints.increase_only)
        self.no_rise: Bools = frozen | self._marked(constraints.decrease_only)
        self.low, self.high = np.full(count, -np.inf), np.full(count, np.inf)
        for name, (low, high) in constraints.ranges.items():
            j = self._number(name, "a range")
            self.low[j] = -np.inf if low is None else low
            self.high[j] = np.inf if high is None else high
        # By column: the allowed categories in their plain spelling, lowest first.
        self.categories = {
            self._position(name): [class_name(each) for each in allowed]
            for name, allowed in constraints.categories.items()
        }
        self._check_categories(profile)
        self.groups = [self._group(names, profile, values) for names in constraints.one_hot]
        self.rules = [self._rule(parse_rule(text)) for text in constraints.rules]

        # The largest change of each column as a share of the query's value, or NaN for any.
        self.max_relative: Floats = np.full(count, np.nan)
        for name, share in constraints.max_relative.items():
            self.max_relative[self._amount(name, "max_relative")] = share
        self.max_changes = constraints.max_changes
        self._code_labels = {self._position(name): v for name, v in constraints.codes.items()}
        self._check_codes()
        # By column: its special values, encoded by the training profile.
        self.codes = self.codes_in(profile)

        # A changed value is rounded to this many decimals, or not at all for NaN.
        self.decimals: Floats = np.where(schema.integer, 0.0, np.nan)
        for name, decimals in constraints.decimals.items():
            j = self._number(name, "decimals")
            self.decimals[j] = np.fmin(decimals, self.decimals[j])
        self._narrow = narrow_floats(dtypes, schema.categorical)
        for j in np.flatnonzero(np.isnan(self.decimals) & ~schema.categorical).tolist():
            self.decimals[j] = _decimals_in(values[:, j], self._narrow.get(j, np.float64))

        bounded = self.no_fall | self.no_rise | self._marked(constraints.ranges)
        bounded |= self._marked([*constraints.categories, *constraints.max_relative])
        bounded |= self._marked(constraints.codes)
        for columns, _ in self.rules:
            bounded[columns] = True
        # The columns whose values are limited.
        self.bounded: Ints = np.flatnonzero(bounded)
        self.restrictive = bool(bounded.any() or self.groups or self.max_changes)
        # For each column, the first of the columns that change together with it.
        self.leaders: Ints = np.arange(count)
        for group in self.groups:
            self.leaders[group.columns] = group.columns.min()

        # Whether each column changes by an amount, unlike a category or a one-hot member.
        self.is_amount: Bools = ~schema.categorical
        for group in self.groups:
            self.is_amount[group.columns] = False
        span = profile.ignoring(self.is_code(values), values).span
        self._span = np.where(self.is_amount, span, 1.0)
        # The price of a change across each column's whole range, or of one that has no size:
        # to another category, or away from a code or a missing value. It is 1 by default.
        self.weights: Floats = self._weights(constraints.costs)
        # The price of one unit of each number, and of a change of each other column.
        self.prices: Floats = self.weights / self._span
        self.is_priced = bool(constraints.costs)
        # The weights over that of a typical feature, for searches in which only their ratios count.
        movable = self.weights[np.unique(self.leaders[~frozen])]
        typical = np.quantile(movable, 0.5, method="lower") if len(movable) else 1.0
        self.relative_weights: Floats = (self.weights / typical).clip(1 / _MOST_RATIO, _MOST_RATIO)
        # Whether a cheaper feature could change in place of each.
        self.is_dear: Bools = self.weights > movable.min(initial=np.inf)

    def is_code(self, values: Floats) -> Bools:
        """Return whether each cell holds a special value."""
        return cells_among(values, self.codes)

    def without_codes(self, values: Floats) -> Floats:
        """Return the rows with a missing value in place of each special value."""
        return np.where(self.is_code(values), np.nan, values) if self.codes else values

    def codes_in(self, profile: Profile) -> dict[int, Floats]:
        """Return each column's special values, as `profile` encodes them."""
        encoded = {}
        for j, labels in self._code_labels.items():
            if j in profile.levels:
                names = set(map(class_name, labels))
                is_code = [class_name(each) in names for each in profile.levels[j]]
                encoded[j] = np.flatnonzero(is_code).astype(float)
            else:
                # A column of single precision holds only the nearest number that it can.
                numbers = np.array(labels, float)
                with np.errstate(over="ignore"):
                    encoded[j] = np.union1d(numbers, numbers.astype(np.float32))
        return encoded

    def changes(self, before: Floats, after: Floats) -> Bools:
        """Return which features changed. A one-hot group counts once, in its first column."""
        changed = ~same(before, after)
        for group in self.groups:
            moved = changed[..., group.columns].any(axis=-1)
            changed[..., group.columns] = False
            changed[..., group.columns.min()] = moved
        return changed

    def costs(self, before: Floats, after: Floats) -> Floats:
        """Return the cost of each feature's change. A row's cost is their sum."""
        sizes = np.abs(self.without_codes(after) - self.without_codes(before)) / self._span
        has_size = self.is_amount & ~np.isnan(sizes)
        return np.asarray(np.where(has_size, sizes, self.changes(before, after)) * self.weights)

    def rounded(self, values: Floats, steps: Floats | float = 0.0) -> Floats:
        """Round each value to its column's precision, and move it by `steps` of that size."""
        scale = 10.0 ** np.abs(self.decimals)
        fine = (np.rint(values * scale) + steps) / scale
        if (coarse := self.decimals < 0).any():
            fine = np.where(coarse, (np.rint(values / scale) + steps) * scale, fine)
        for j, kind in self._narrow.items():
            # Single precision has no exact 0.1, and its nearest value counts as rounded already.
            with np.errstate(over="ignore"):
                np.copyto(fine[:, j], values[:, j], where=fine[:, j].astype(kind) == values[:, j])
        if self.codes:
            np.copyto(fine, values, where=self.is_code(values))
        # Adding zero turns a negative zero into a plain one.
        return np.where(np.isnan(scale), values, fine + 0.0)

    def _position(self, name: str) -> int:
        if name not in self._positions:
            raise unknown("feature", name, self._positions, "the model, which a constraint names")
        return self._positions[name]

    def _marked(self, names: Iterable[str]) -> Bools:
        marked = np.zeros(len(self._positions), bool)
        marked[[self._position(name) for name in names]] = True
        return marked

    def _number(self, name: str, what: str) -> int:
        if self._schema.categorical[self._position(name)]:
            raise InputError(
                f"Column {name!r} is categorical, so it cannot have {what}; "
                "list its allowed categories instead."
            )
        return self._position(name)

    def _amount(self, name: str, what: str) -> int:
        j = self._position(name)
        if self._schema.categorical[j] or any(j in group.columns for group in self.groups):
            raise InputError(
                f"Column {name!r} holds a category and no amount, so remove it from {what}."
            )
        return j

    def _check_codes(self) -> None:
        for j, labels in self._code_labels.items():
            name = str(self._schema.columns[j])
            if any(j in group.columns for group in self.groups):
                raise InputError(f"Column {name!r} is one-hot, so remove it from codes.")
            if not self._schema.categorical[j] and any(isinstance(v, str | bool) for v in labels):
                raise InputError(f"Column {name!r} is numeric, so its codes must be numbers.")

    def _weights(self, costs: Mapping[str, float]) -> Floats:
        weights = np.full(len(self._span), np.nan)
        for name, price in costs.items():
            weights[self._position(name)] = price * self._span[self._position(name)]
        for group in self.groups:
            given = weights[group.columns]
            if np.fmin.reduce(given) < np.fmax.reduce(given):
                names = listed([self._schema.columns[j] for j in group.columns])
                raise InputError(
                    f"The one-hot columns {names} change together, so give them one price in costs."
                )
            weights[group.columns] = np.fmax.reduce(given)
        return np.where(np.isnan(weights), 1.0, weights)

    def _check_categories(self, profile: Profile) -> None:
        for name, j in self._positions.items():
            if j not in self.categories:
                if j in profile.levels and self.no_fall[j] != self.no_rise[j]:
                    raise InputError(
                        f"Column {name!r} is categorical and may change only one way, "
                        "so list its categories in order, lowest first."
                    )
            elif j not in profile.levels:
                raise InputError(
                    f"Column {name!r} is numeric, so it cannot have allowed categories; "
                    "give it a range, or declare it categorical."
                )
            elif not set(self.categories[j]) & set(map(class_name, profile.levels[j])):
                raise InputError(
                    f"None of the allowed categories of column {name!r} occurs in the training "
                    "data; check their spelling."
                )

    def _group(self, names: Sequence[str], profile: Profile, values: Floats) -> Group:
        columns = np.array([self._position(name) for name in names])

        def code(j: int, bit: int) -> float:
            if j not in profile.levels:
                return bit
            # A member that is never set in training has no code for that.
            return next((n for n, each in enumerate(profile.levels[j]) if each == bit), np.nan)

        on, off = (np.array([code(j, bit) for j in columns], float) for bit in (1, 0))
        chosen = Group(columns, on, off, False).chosen(values)
        if (chosen == -2).any():
            raise InputError(
                f"The columns {listed(names)} are not one-hot: row {np.argmax(chosen == -2) + 1:,} "
                "of the training data has several of them set, or a value other than 0 and 1."
            )
        return Group(columns, on, off, bool((chosen == -1).any()))

    def _rule(self, rule: Rule) -> tuple[Ints, Rule]:
        return np.array([self._number(name, "a rule") for name in rule.weights]), rule


def cells_among(values: Floats, listed_values: dict[int, Floats]) -> Bools:
    """Return whether each cell is among the values that are listed for its column."""
    found = np.zeros(values.shape, bool)
    for j, some in listed_values.items():
        found[..., j] = (values[..., j, None] == some).any(axis=-1)
    return found


def _decimals_in(column: Floats, precision: Any) -> float:
    """Return the fewest decimals that hold every value of the column, or NaN if there are many."""

    def fits(part: Floats, decimals: int) -> bool:
        return np.array_equal(part.round(decimals).astype(precision), part, equal_nan=True)

    fitting = (d for d in range(_MOST_DECIMALS + 1) if fits(column[:64], d) and fits(column, d))
    return next(fitting, np.nan)
