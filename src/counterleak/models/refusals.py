"""Find the rows of a batch that make a classifier raise, in few calls to it.

A row is refused only for its own values. What is known of ordinary rows says where to look first,
and never decides the result.
"""

from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema, class_name
from counterleak.core.types import Bools, Floats, Ints

Accepts = Callable[[pd.DataFrame], bool]

_KEPT_ROWS = 16
# Of more cases than this that are all odd in the same way, a few are tried for all.
_MANY, _TRIED = 64, 8


def failing(accepts: Callable[[Ints], bool], cases: Ints, alike: bool = False) -> Ints:
    """The `cases` that fail on their own, found by bisection."""
    if not len(cases) or accepts(cases):
        return cases[:0]
    if len(cases) == 1:
        return cases
    if alike:
        tried = cases[np.linspace(0, len(cases) - 1, min(_TRIED, len(cases))).astype(int)]
        if not any(accepts(case[None]) for case in tried):
            untried = cases[~np.isin(cases, tried)] if len(cases) <= _MANY else cases[:0]
            return cases[~np.isin(cases, [case for case in untried if accepts(case[None])])]
    return np.concatenate([failing(accepts, half, alike) for half in np.array_split(cases, 2)])


@dataclass(frozen=True, eq=False, repr=False)
class OrdinaryRows:
    """The ranges and categories of rows that the classifier should accept, and a few such rows."""

    profile: Profile
    examples: Floats
    # By position of a column: the names of the categories that the classifier itself lists.
    listed: Mapping[int, Collection[str]]

    @classmethod
    def of(cls, schema: Schema, rows: pd.DataFrame, listed: Mapping[int, Collection[str]]) -> Self:
        profile = Profile.of(schema, rows)
        return cls(profile, profile.encode(rows.iloc[:_KEPT_ROWS]), listed)

    def accepted_example(self, accepts: Accepts) -> Floats | None:
        """One encoded row that the classifier takes, or None if it takes none."""
        rows = self.examples[:, None]
        return next((row for row in rows if accepts(self.profile.decode(row))), None)

    def reasons(self, rows: pd.DataFrame, example: Floats, accepts: Accepts) -> np.ndarray:
        """For each row, which unusual value makes the classifier raise, or an empty string.

        A value is blamed if it fails in the `example` row, and the row that holds it fails too.
        """
        profile, values = self.profile.covering(rows)
        reasons = np.full(len(rows), "", dtype=object)
        for j, what, unusual, alike in self._unusual(profile, values):
            holders = np.flatnonzero(unusual & (reasons == ""))
            suspects, held = np.unique(values[holders, j], return_inverse=True)
            trials = example.repeat(len(suspects), axis=0)
            trials[:, j] = suspects
            blamed = failing(
                lambda cases: accepts(profile.decode(trials[cases])),  # noqa: B023
                np.arange(len(suspects)),
                alike,
            )
            holders = holders[np.isin(held, blamed)]
            refused = failing(lambda cases: accepts(rows.iloc[cases]), holders, alike=True)
            column = profile.schema.columns[j]
            reasons[refused] = f"the model does not accept {what} in column {column!r}"
        return reasons

    def _unusual(self, profile: Profile, values: Floats) -> Iterator[tuple[int, str, Bools, bool]]:
        """A column, a kind of value, who holds one, and whether a few can stand for many."""
        for j, column in enumerate(values.T):
            yield j, "a missing value", np.isnan(column), True
            if j not in profile.levels:
                yield j, "a value below the training range", column < profile.low[j], True
                yield j, "a value above the training range", column > profile.high[j], True
                continue
            what = "a category that training lacks"
            unfamiliar = column >= len(self.profile.levels[j])
            if j in self.listed:
                names = map(class_name, profile.levels[j])
                unlisted = [n for n, name in enumerate(names) if name not in self.listed[j]]
                yield j, what, unfamiliar & np.isin(column, unlisted), True
                unfamiliar &= ~np.isin(column, unlisted)
            yield j, what, unfamiliar, False
