"""Match single values of the answers against the values that people hold in one column.

A value that few people share says much about them, so each counts by its rarity. If the answers do
not depend on who is a member, then members hold only their share of the rare values in them.
"""

from collections.abc import Collection
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.auditor.matching.precision import may_be_rounded
from counterleak.core.types import Bools, Floats, Ints
from counterleak.stats.coincidence import Excess, beyond_chances
from counterleak.stats.digits import decimals_of

# A value with more holders than this says nothing about any one of them.
_MOST_HOLDERS = 32
# The odds of a coincidence are taken to be this many times those that the data shows.
_MARGIN = 2
# The steps to the numbers on either side of a value, which show how full its neighbourhood is.
_STEPS = np.array([*range(-10, 0), *range(1, 11)])
_MOST_TRIALS = 5_000
# An extreme's neighbourhood reaches as far as this many of the column's outermost values do.
_OUTERMOST = 6
# A number that this many answers stop at is a bound.
_PILE = 3
_LEAST_CHANCE = 1e-5


class ColumnValues:
    """The distinct values of one column, with the members and non-members who hold each."""

    def __init__(self, cells: np.ndarray, persons: Ints, is_member: Bools, is_number: bool) -> None:
        """`persons` gives each cell's person, as a position in `is_member`."""
        codes, distinct = pd.factorize(cells, use_na_sentinel=False)
        self.codes: Ints = codes.astype(np.int32)
        self._index, self._is_number = pd.Index(distinct), is_number
        self._people, self._share = len(is_member), float(is_member.mean())
        if len(persons) > len(is_member):
            codes, persons = np.divmod(pd.unique(codes * len(is_member) + persons), len(is_member))
        self.holders: Ints = np.bincount(codes, minlength=len(distinct))
        self._members = np.bincount(codes[is_member[persons]], minlength=len(distinct))
        rare = self.holders[codes] <= _MOST_HOLDERS
        self._rare_codes, self._rare_persons = codes[rare], persons[rare]

    def find(self, cells: np.ndarray) -> Ints:
        """Return the code of each value, or -1 for one that nobody holds."""
        return np.asarray(self._index.get_indexer(pd.Index(cells)))

    def surprisal(self, holders: Ints) -> Floats:
        """Return minus the log of the chance that a stranger has a value with so many holders."""
        # Where hardly any value occurs twice, a stranger is far less likely than 1 in n to repeat
        # a given one (Good and Turing).
        once, twice = self._singles_and_pairs
        single = min(1.0, (2 * twice + 1) / max(once, 1))
        return np.asarray(np.log(self._people / np.where(holders > 1, holders, single)))

    def weights(self, codes: Ints) -> Floats:
        """Return each person's weight: 1 for a value of theirs alone, and less for a shared one."""
        is_hit = np.zeros(len(self.holders) + 1, bool)
        is_hit[codes] = True
        hits = is_hit[self._rare_codes]
        rarity = 1.0 / self.holders[self._rare_codes[hits]] ** 2
        return np.bincount(self._rare_persons[hits], rarity, self._people).astype(float)

    def excess(self, cells: np.ndarray) -> Excess:
        """Test whether too many of these distinct values are one member's and nobody else's.

        Each value that at most one member holds is a trial. Its chance is that of a stranger's
        value or, if higher, that of the equally round numbers around it.
        """
        cells = cells[~pd.isna(cells)]
        if self._is_number and self._is_rounded:
            cells = cells[may_be_rounded(cells)]
        members, holders = self._counts(cells)
        trials = np.flatnonzero(members <= 1)[:_MOST_TRIALS]
        cells, members, holders = cells[trials], members[trials], holders[trials]
        if not (is_hit := (members == 1) & (holders == 1)).any():
            return Excess()
        # Hits on non-members show how often the answers meet real values by chance.
        seen = np.mean((members == 0) & (holders == 1)) * self._share / (1 - self._share)
        chances = np.full(len(cells), max(self._stranger_chance, seen))
        if self._is_number:
            chances = np.maximum(chances, self._occupancy(cells))
        return beyond_chances(is_hit, _MARGIN * chances / (1 + (_MARGIN - 1) * chances))

    def extremes(self, cells: Floats, public: Collection[Any]) -> list[tuple[bool, float]]:
        """Return a trial for each end of the members' range that is one member's value alone.

        A trial says whether the answers hold that value, and how likely that is by chance.
        """
        cells, numbers = cells[~np.isnan(cells)], self._index.to_numpy(float)
        held = numbers[(self._members > 0) & ~np.isnan(numbers)]
        trials = []
        for sign in (1, -1) if len(held) >= 2 * _OUTERMOST and len(cells) else ():
            outermost = np.sort(np.partition(sign * held, -_OUTERMOST)[-_OUTERMOST:])
            end, reach, given = outermost[-1], np.ptp(outermost), sign * cells
            if sign * end in public or self._counts(np.array([sign * end]))[1][0] > 1:
                continue
            nearby = np.unique(given[np.abs(given - end) <= reach])
            if not len(nearby):
                continue
            # Of answers that stop at a bound, only the bound could have fallen on the extreme.
            if (given == given.max()).sum() >= _PILE and given.max() == end:
                nearby = nearby[-1:]
            step = 10.0 ** -decimals_of(np.array([end]))[0]
            chance = np.clip(len(nearby) * step / reach, _LEAST_CHANCE, 1)
            trials.append((end in nearby, float(chance)))
        return trials

    def lone_categories(self, cells: Floats, public: Ints) -> list[tuple[bool, float, float]]:
        """Return a trial for each category in the answers that at most one member has.

        A trial says whether it is one member's alone, the chance of that, and the chance that it
        would be given so often as well.
        `cells` has one code for each distinct answer, and `public` those that anyone may know.
        """
        categories, repeats = np.unique(cells[~np.isnan(cells)], return_counts=True)
        members, holders = self._counts(categories)
        rare = (members <= 1) & ~np.isin(categories, public)
        is_hit, repeats = ((members == 1) & (holders == 1))[rare], repeats[rare]
        chance, usual = max(self._stranger_chance, self._share), 10 * len(cells) / self._people + 1
        so_often = np.maximum(chance * stats.geom.sf(repeats - 1, 1 / (1 + usual)), _LEAST_CHANCE)
        return [
            (hit, chance, each)
            for hit, each in zip(is_hit.tolist(), so_often.tolist(), strict=True)
        ]

    def _counts(self, cells: np.ndarray) -> tuple[Ints, Ints]:
        """Return how many members, and how many people in all, hold each value."""
        codes = self.find(cells)
        return self._members[codes] * (codes >= 0), self.holders[codes] * (codes >= 0)

    @cached_property
    def _singles_and_pairs(self) -> tuple[int, int]:
        return int((self.holders == 1).sum()), int((self.holders == 2).sum())

    @cached_property
    def _stranger_chance(self) -> float:
        """The chance that a stranger's value is one member's, given that no two members hold it."""
        once, twice = ((self._members == count).sum() for count in (1, 2))
        return float((2 * twice + 1) / (once + 2 * twice + 1))

    @cached_property
    def _is_rounded(self) -> bool:
        numbers = self._index.to_numpy(float)[:_MOST_TRIALS]
        return bool(may_be_rounded(numbers[~np.isnan(numbers)]).all())

    def _occupancy(self, cells: Floats) -> Floats:
        """For each value, the same chance among the equally round numbers around it."""
        power = 10.0 ** decimals_of(cells)[:, None]
        around = np.rint(cells[:, None] * power) + _STEPS
        around = np.where(power >= 1, around / power, around * np.rint(1 / power))
        members = self._counts(around.ravel())[0]
        narrow = self._counts(around.astype(np.float32).astype(float).ravel())[0]
        members = np.maximum(members, narrow).reshape(around.shape)
        return np.asarray(((members == 1).sum(axis=1) + 0.5) / ((members <= 1).sum(axis=1) + 0.5))
