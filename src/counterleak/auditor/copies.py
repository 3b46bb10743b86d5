"""Match every released row against every training row, and against holdout rows alike.

Sampled targets miss a small release, and this does not. Each person, in or out, gets a weight for
being copied exactly and one for being the nearest to some released row. If the release does not
depend on who is in, the people who are in carry only their share of that weight.

That comparison is blind to a release that copies both sides. So each side is also compared with
how often one real person's row singles out another's.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from counterleak.auditor.cohort import Cohort
from counterleak.auditor.release import Release
from counterleak.core.profile import Profile, first_of_each, twin_groups
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.neighbours import Neighbours
from counterleak.stats.intervals import far_beyond_chance

EXACT, NEAREST = 0, 1
# A row is singled out by one that is nearer to it than this share of the way to any other.
_CLOSE = 0.5
_CHANCE_ROWS = 2_000
_MOST_OWN_ROWS = 16
_MOST_SEARCHED = 20_000
_NOBODY = -1


class _Hits(NamedTuple):
    # Per row searched for: the nearest group of twins, and how it was hit.
    group: Ints
    exact: Bools
    close: Bools


class Excess(NamedTuple):
    """P-values for one side's people being singled out more often than by chance."""

    exactly: float
    at_all: float
    exact_copies: int


@dataclass(frozen=True, eq=False, repr=False)
class Matches:
    # One line per person, with the columns EXACT and NEAREST. Twins share a weight of 1.
    weights: Floats
    is_inside: Bools
    # Each person's number of rows, in coarse steps.
    sizes: Ints
    # Per row that is in: whether it is copied exactly.
    copied: Bools
    _matcher: "Matcher"
    _hits: _Hits

    def excess(self, inside: bool) -> Excess:
        return self._matcher.excess(self._hits, inside)


class Matcher:
    def __init__(
        self, schema: Schema, inside: Cohort, outside: Cohort, rng: np.random.Generator
    ) -> None:
        everyone = inside.beside(outside)
        self._inside_rows = len(inside)
        self._persons = everyone.order
        self._is_inside = np.arange(everyone.headcount) < inside.headcount
        self._profile, values = Profile.with_values(schema, everyone.rows)
        # The first group wins a tie, so their order must not show who is in.
        groups = twin_groups(values)
        self._groups = rng.permutation(groups.max() + 1)[groups]
        first = first_of_each(self._groups)
        self._distinct, self._owners = values[first], self._persons[first]
        holders = pd.Series(self._persons).groupby(self._groups).nunique()
        self._holders: Ints = holders.to_numpy()
        self._index = Neighbours(self._profile, self._distinct)
        self._hashes = _hashed(self._distinct)
        self._sampled = rng.permutation(len(values))[:_CHANCE_ROWS]

    def match(self, release: Release) -> Matches:
        """Where queries are known, the query's own rows do not count, on either side."""
        values, own = self._profile.encode(release.rows), np.full(len(release), _NOBODY)
        if release.is_given and release.queries is not None:
            own = self._twins_of(self._profile.encode(release.queries))
        twins = self._twins_of(values)
        copies = (twins != _NOBODY) & ~self._is_own(twins, own)
        # Every exact copy counts, and costs a look-up. Searches cost far more, and are capped.
        others = np.flatnonzero(~copies)
        others = others[:: 1 + len(others) // (_MOST_SEARCHED + 1)]
        searched = self._search(values[others], own[others])
        group, close = twins.copy(), copies.copy()
        group[others], close[others] = searched.group, searched.close
        kept = np.union1d(np.flatnonzero(copies), others)
        hits = _Hits(group[kept], copies[kept], close[kept])
        hit = np.zeros((len(self._distinct), 2))
        hit[hits.group[hits.exact], EXACT] = 1
        hit[hits.group, NEAREST] = 1
        by_row = (hit / np.bincount(self._groups)[:, None])[self._groups]
        return Matches(
            weights=np.column_stack([np.bincount(self._persons, each) for each in by_row.T]),
            is_inside=self._is_inside,
            sizes=np.round(2 * np.log2(np.bincount(self._persons))).astype(int),
            copied=by_row[: self._inside_rows, EXACT] > 0,
            _matcher=self,
            _hits=hits,
        )

    def excess(self, hits: _Hits, inside: bool) -> Excess:
        """One trial for each row without a twin that is the nearest to a released row."""
        first = first_of_each(hits.group)
        groups = hits.group[first]
        trials = first[
            (self._holders[groups] == 1) & (self._is_inside[self._owners[groups]] == inside)
        ]
        exactly, closely = (
            far_beyond_chance(found[trials], usual)
            for found, usual in zip((hits.exact, hits.close), self._chance, strict=True)
        )
        copied = np.unique(hits.group[hits.exact])
        alone = (self._holders[copied] == 1) & (self._is_inside[self._owners[copied]] == inside)
        return Excess(exactly, min(1.0, 2 * min(exactly, closely)), int(alone.sum()))

    @cached_property
    def _chance(self) -> tuple[Bools, Bools]:
        """The same trials, with each real row in turn as a stranger to all the others."""
        groups = self._groups[self._sampled]
        alone = groups[self._holders[groups] == 1]
        hits = self._search(self._distinct[alone], alone)
        trials = self._holders[hits.group] == 1
        twinned = np.ones((self._holders[groups] == 2).sum(), bool)
        return np.append(hits.exact[trials], twinned), np.append(hits.close[trials], twinned)

    def _twins_of(self, values: Floats) -> Ints:
        """The group that each row equals, or `_NOBODY`."""
        return np.asarray(self._hashes.get_indexer(_hashed(values)))

    def _is_own(self, groups: Ints, own: Ints) -> Bools:
        """Whether a group is the `own` one, or another that is only that person's."""
        theirs = (self._owners[groups] == self._owners[own]) & (self._holders[groups] == 1)
        return np.asarray((own != _NOBODY) & (theirs | (groups == own)))

    def _search(self, values: Floats, own: Ints) -> _Hits:
        """For rows that are no copies: the nearest group that is not their own."""
        most = min(np.bincount(self._persons).max(), _MOST_OWN_ROWS) if (own >= 0).any() else 0
        distances, found = self._index.nearest(values, 2 + most)
        skipped = self._is_own(found, own[:, None])
        order = np.argsort(skipped, axis=1, kind="stable")[:, :2]
        first, second = np.take_along_axis(distances, order[:, [0, -1]], axis=1).T
        group = np.take_along_axis(found, order, axis=1)[:, 0]
        return _Hits(group, np.zeros(len(group), bool), first < _CLOSE * second)


def _hashed(values: Floats) -> pd.Index:
    # Adding zero makes a negative zero plain, and infinity stands for every kind of NaN.
    plain = pd.DataFrame(np.where(np.isnan(values), np.inf, values + 0.0))
    return pd.Index(pd.util.hash_pandas_object(plain, index=False))
