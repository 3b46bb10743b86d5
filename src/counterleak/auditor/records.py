"""Rows as the auditor knows them: with their row numbers and whose they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.core.profile import first_of_each
from counterleak.core.types import Ints


@dataclass(frozen=True, eq=False, repr=False)
class Records(People):
    """People with the auditor's notes on each row."""

    # Each row's position in the user's table.
    numbers: Ints
    # One code per person, across all tables. Unless persons are declared, each row is its own.
    persons: Ints
    # The value of the column that the leak is broken down by.
    groups: np.ndarray

    @cached_property
    def order(self) -> Ints:
        """Each row's person, numbered 0, 1, ... in order of appearance."""
        return np.asarray(pd.factorize(self.persons)[0])

    @property
    def headcount(self) -> int:
        return int(self.order.max(initial=-1)) + 1

    @property
    def anonymous(self) -> People:
        """The rows and labels alone, which is all that an outsider may be shown."""
        return super().take(np.arange(len(self)))

    def take(self, positions: Ints) -> Self:
        people = super().take(positions)
        notes = (each[positions] for each in (self.numbers, self.persons, self.groups))
        return type(self)(people.rows, people.labels, *notes)

    def beside(self, other: Self) -> Self:
        """Return these records followed by the others."""
        people = self.joined(other)
        notes = (
            np.concatenate([getattr(each, name) for each in (self, other)])
            for name in ("numbers", "persons", "groups")
        )
        return type(self)(people.rows, people.labels, *notes)

    def shuffled(self, rng: np.random.Generator) -> Self:
        """Return the persons in random order, each with their rows together in random order."""
        places = rng.permutation(self.headcount)[self.order]
        return self.take(np.lexsort((rng.random(len(self)), places)))

    def between(self, start: int, stop: int | None = None, most_rows: int | None = None) -> Self:
        """Return the rows of the persons from `start` to `stop`, in order of appearance."""
        chosen = (self.order >= start) & (self.order < (self.headcount if stop is None else stop))
        return self.take(np.flatnonzero(chosen)[:most_rows])

    def of_people(self, positions: Ints) -> Self:
        """Return the rows of the persons at these positions, in that order."""
        places = pd.Index(positions).get_indexer(pd.Index(self.order))
        return self.take(np.argsort(places, kind="stable")[(places < 0).sum() :])

    def among(self, other: Self) -> Self:
        """Return the rows that `other`, a part of the same table, has too."""
        return self.take(np.flatnonzero(np.isin(self.numbers, other.numbers)))

    def one_row_each(self) -> Self:
        return self.take(first_of_each(self.order))
