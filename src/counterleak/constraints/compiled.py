"""Constraints checked against a table, with positions and codes in place of names."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from counterleak.constraints.specification import Constraints, Rule, parse_rule
from counterleak.core.dtypes import narrow_floats
from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.profile import Profile
from counterleak.core.schema import class_name
from counterleak.core.types import Bools, Floats, Ints

# A column with more decimals than this counts as continuous.
_MOST_DECIMALS = 6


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

        # A changed value is rounded to this many decimals, or not at all for NaN.
        self.decimals: Floats = np.where(schema.integer, 0.0, np.nan)
        for name, decimals in constraints.decimals.items():
            j = self._number(name, "decimals")
            self.decimals[j] = np.fmin(decimals, self.decimals[j])
        self._narrow = narrow_floats(dtypes, schema.categorical)
        for j in np.flatnonzero(np.isnan(self.decimals) & ~schema.categorical).tolist():
            self.decimals[j] = _decimals_in(values[:, j], self._narrow.get(j, np.float64))

        bounded = self.no_fall | self.no_rise | self._marked(constraints.ranges)
        bounded |= self._marked(constraints.categories)
        for columns, _ in self.rules:
            bounded[columns] = True
        # The columns whose values are limited.
        self.bounded: Ints = np.flatnonzero(bounded)
        self.restrictive = bool(bounded.any() or self.groups)
        # For each column, the first of the columns that change together with it.
        self.leaders: Ints = np.arange(count)
        for group in self.groups:
            self.leaders[group.columns] = group.columns.min()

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


def _decimals_in(column: Floats, precision: Any) -> float:
    """Return the fewest decimals that hold every value of the column, or NaN if there are many."""

    def fits(part: Floats, decimals: int) -> bool:
        return np.array_equal(part.round(decimals).astype(precision), part, equal_nan=True)

    fitting = (d for d in range(_MOST_DECIMALS + 1) if fits(column[:64], d) and fits(column, d))
    return next(fitting, np.nan)
