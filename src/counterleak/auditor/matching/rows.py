"""Match every answer against every member, and against non-members alike.

Sampled targets miss a leak about a few people, and this does not. Each person gets weights: for
being copied whole, for being nearest or very close to an answer, for supplying the values that an
answer changed, and for holding rare values that appear in any answer. If the answers do not depend
on who is a member, then members carry only their share of each weight.

That comparison is weak with a small holdout, and blind to answers that copy both sides. So the
matches are also compared with those that real people's rows have among each other.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import to_float32
from counterleak.auditor.matching.values import ColumnValues
from counterleak.auditor.records import Records
from counterleak.auditor.release import Release
from counterleak.core.leaks import LeakKind
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile, duplicate_groups, first_of_each, same
from counterleak.core.schema import Schema, class_name
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.neighbours import Neighbours
from counterleak.stats.coincidence import (
    MOST_ON_OTHER_SIDE,
    Excess,
    beyond_chances,
    beyond_strangers,
    duplicate_chances,
)
from counterleak.stats.intervals import far_beyond_chance

# The columns of `Matches.weights`, and the kind of leak that each shows.
EXACT, NEAREST, CLOSE, SHARED, VALUES = range(5)
SHOWS: tuple[LeakKind, ...] = (
    "whole-rows",
    "partial-rows",
    "partial-rows",
    "partial-rows",
    "values",
)
NOBODY = -1

_NEIGHBOURS = 5
# So many standard deviations of a number count as much as another category.
_SPREADS = 4
# An answer is close to a row if the next one is this many times as far, and no closer beyond that.
_CLOSE = (4, 16)
# The holders of this many of an answer's rarest values may be its source, wherever they lie.
_RAREST = 4
_STRANGERS = (2_000, 8_000)
_MOST_OWN_ROWS = 16
_MOST_SEARCHED = 20_000
_CELLS = 4_000_000
# The least scales of the strangers' tails, in shared surprisal and in the log of a distance ratio.
_SURPRISAL_SCALE, _CLOSENESS_SCALE = 1.0, 0.15


class Hits(NamedTuple):
    """What each of some rows matches. People are given as groups of identical rows."""

    # The nearest groups, nearest first, and the distances to the first two.
    nearest: Ints
    distances: Floats
    # The group that shares the most surprising values, their surprisal, and its share of the most
    # that the row could have had.
    source: Ints
    surprisal: Floats
    completeness: Floats
    # That surprisal without the rarest value's: one value alone is no part of a row.
    further: Floats


@dataclass(frozen=True, eq=False, repr=False)
class Matches:
    """How some answers match the people of a `Matcher`."""

    matcher: "Matcher"
    # One line per person. Duplicates share a weight.
    weights: Floats
    # For each member's row, whether it is copied whole.
    copied: Bools
    # The distinct answers, encoded, and the cells in which they differ from their queries.
    answers: Floats
    changed: Bools
    # The groups that answers equal, and the surprisal of the changed cells of each such answer.
    copies: Ints
    copies_surprisal: Floats
    # The distinct answers that could have been copies, since somebody holds each of their values.
    possible_copies: int
    # The positions in the release of the other answers that were searched for, and their matches.
    searched: Ints
    hits: Hits


class Matcher:
    """An index of the rows and values of members and non-members, which treats both alike."""

    def __init__(
        self, schema: Schema, members: Records, non_members: Records, rng: np.random.Generator
    ) -> None:
        everyone = members.beside(non_members)
        self.columns, self._member_rows = schema.columns, len(members)
        # For each row, its person, as a position in `is_member`, `sizes` and `person_codes`.
        self.persons = everyone.order
        self.is_member: Bools = np.arange(everyone.headcount) < members.headcount
        self.person_codes: Ints = everyone.persons[first_of_each(self.persons)]
        # Each person's number of rows, in coarse steps.
        self.sizes: Ints = np.round(2 * np.log2(np.bincount(self.persons))).astype(int)
        self._profile, values = Profile.with_values(schema, everyone.rows)
        # The first group wins a tie, so their order must not show who is a member.
        groups = duplicate_groups(values)
        self.groups: Ints = rng.permutation(groups.max() + 1)[groups]
        first = first_of_each(self.groups)
        self._distinct, self._owners = values[first], self.persons[first]
        holders = pd.Series(self.persons).groupby(self.groups).nunique()
        self._holders: Ints = holders.to_numpy()
        self._member_share = np.bincount(self.groups, self.is_member[self.persons]) / np.bincount(
            self.groups
        )
        self._columns = [
            ColumnValues(cells + 0.0, self.persons, self.is_member, not is_category)
            for cells, is_category in zip(values.T, schema.categorical, strict=True)
        ]
        self._codes = np.column_stack([column.codes[first] for column in self._columns])
        # The groups of some rows that stand in for strangers, and how many people hold each.
        self._sampled = self.groups[rng.permutation(len(values))[: _STRANGERS[1]]]
        self._sampled_holders = self._holders[self._sampled]
        chances = duplicate_chances(self._codes, self._sampled, rng)
        if chances.mean() > 2 * np.mean(self._sampled_holders > 1):
            # Duplicates were dropped, which would make every coincidence look like a copy.
            self._sampled_holders += rng.random(len(chances)) < chances
        self._index = Neighbours(self._profile, self._distinct, _SPREADS * self._profile.spread)

    def match(self, release: Release) -> Matches:
        """Where queries are known, a query's own rows and its unchanged values do not count."""
        profile = self._profile.extended(release.rows)
        answers, own = profile.encode(release.rows) + 0.0, np.full(len(release), NOBODY)
        changed = np.ones(answers.shape, bool)
        if release.queries is not None:
            queries = profile.encode(release.queries)
            own, changed = self._equal_to(queries), ~same(to_float32(answers), to_float32(queries))
        codes = self._codes_of(answers)
        surprisals = self._surprisals(codes, 0) * changed
        equal = self._equal_to(answers)
        is_copy = (equal != NOBODY) & ~self._is_own(equal, own)
        # Every whole copy counts, and costs a look-up. Searches cost far more, and are capped.
        others = np.flatnonzero(~is_copy)
        others = others[:: 1 + len(others) // (_MOST_SEARCHED + 1)]
        hits = self._search(answers[others], codes[others], surprisals[others], own[others])

        by_group = np.zeros((len(self._distinct), VALUES))
        by_group[equal[is_copy], : NEAREST + 1] = 1
        by_group[hits.nearest[:, 0], NEAREST] = 1
        first, second = hits.distances.T
        ratio = np.minimum(np.minimum(second, 1) / np.maximum(first, 1e-12), _CLOSE[1])
        np.maximum.at(by_group[:, CLOSE], hits.nearest[:, 0], in_few_steps(ratio) // _CLOSE[0])
        shared = hits.surprisal * hits.completeness**2 * (hits.further > 0)
        np.maximum.at(by_group[:, SHARED], hits.source, shared)
        by_group[:, SHARED] = np.floor(np.log2(1 + by_group[:, SHARED]))
        by_row = (by_group / np.bincount(self.groups)[:, None])[self.groups]
        rare = sum(each.weights(codes[changed[:, j], j]) for j, each in enumerate(self._columns))
        weights = [*(np.bincount(self.persons, each) for each in by_row.T), in_few_steps(rare)]
        distinct = first_of_each(duplicate_groups(answers))
        return Matches(
            matcher=self,
            weights=np.column_stack(weights),
            copied=by_row[: self._member_rows, EXACT] > 0,
            answers=answers[distinct],
            changed=changed[distinct],
            copies=equal[is_copy],
            copies_surprisal=_beyond_rarest(surprisals[is_copy]),
            possible_copies=int(
                ((codes >= 0).all(axis=1) & (is_copy | (equal < 0)))[distinct].sum()
            ),
            searched=others,
            hits=hits,
        )

    def row_excess(self, matches: Matches, of_members: bool) -> dict[LeakKind, Excess]:
        """Test whether one side's rows are matched better than strangers' rows would match them."""
        count = int(np.clip(2 * len(matches.answers), *_STRANGERS))
        surprisal, distances = self._strangers(count)
        share = float(np.mean(self.is_member == of_members))

        def test(groups: Ints, scores: Floats, strangers: Floats, scale: float) -> Excess:
            # A person counts once, with their best match, unless the other side has their row too.
            ours, theirs = (
                pd.Series(scores[kept]).groupby(self._owners[groups[kept]]).max().to_numpy()
                for kept in (
                    self._member_share[groups] == side for side in (of_members, not of_members)
                )
            )
            return beyond_strangers(ours, theirs, strangers, len(matches.answers), share, scale)

        # Far from everyone else any nearby row looks close, so the next one's distance is capped.
        usual = np.median(distances[distances[:, 1] > 0, 1]) if distances.any() else 1.0

        def closeness(distances: Floats) -> Floats:
            first, second = np.maximum(distances, 1e-12).T
            return np.asarray(np.log(np.minimum(second, usual) / first))

        hits = matches.hits
        by_chance = np.where(distances[:, 0] > 0, closeness(distances), np.inf)
        whole = [
            test(matches.copies, matches.copies_surprisal, surprisal, _SURPRISAL_SCALE),
            self._among_possible_copies(matches, of_members),
        ]
        partial = [
            test(hits.source, hits.further, surprisal, _SURPRISAL_SCALE),
            test(hits.nearest[:, 0], closeness(hits.distances), by_chance, _CLOSENESS_SCALE),
        ]
        return {
            "whole-rows": best_of(whole)._replace(unexplained=whole[0].unexplained),
            "partial-rows": best_of(partial)._replace(unexplained=False),
        }

    def _among_possible_copies(self, matches: Matches, of_members: bool) -> Excess:
        """Test the share of whole copies among the answers that could be one.

        On a coarse table, this sees a few real rows among answers whose numbers nobody has.
        """
        groups = np.unique(matches.copies)
        alone = groups[self._holders[groups] == 1]
        ours = int((self.is_member[self._owners[alone]] == of_members).sum())
        trials = matches.possible_copies - (len(groups) - len(alone))
        if not ours:
            return Excess()
        pairs = zip(self._columns, self._codes[self._sampled].T, strict=True)
        possible = np.all([column.holders[codes] > 1 for column, codes in pairs], axis=0)
        holders, share = self._sampled_holders[possible], np.mean(self.is_member == of_members)
        seen = min(len(alone) - ours, MOST_ON_OTHER_SIDE) / trials / (1 - share)
        by_chance = holders[holders <= 2] == 2
        return Excess(far_beyond_chance(np.arange(trials) < ours, by_chance, seen), ours)

    def value_excess(
        self, matches: Matches, public: Mapping[str, Collection[Any]]
    ) -> dict[LeakKind, Excess]:
        """Test whether the answers hold members' own values more often than by coincidence.

        `public` has the bounds and categories that the config says anyone may know.
        """
        schema, by_column, trials, lone = self._profile.schema, [], [], []
        for j, column in enumerate(self._columns):
            cells = matches.answers[matches.changed[:, j], j]
            known = public.get(str(schema.columns[j]), ())
            name = str(schema.columns[j])
            if len(cells):
                by_column.append(column.excess(pd.unique(cells))._replace(columns=(name,)))
            if j in self._profile.levels:
                names = self._profile.levels[j].map(class_name)
                exempt = np.flatnonzero(names.isin([class_name(each) for each in known]))
                tried = column.lone_categories(cells, exempt)
                lone += [(*trial, name) for trial in tried]
            else:
                trials += [(*trial, name) for trial in column.extremes(cells, known)]
        # A public list would give away rare categories that no member has, too. If none does, then
        # it counts against a category that it is given more often than strangers' rows would.
        is_public = not all(is_hit for is_hit, *_ in lone)
        trials += [
            (hit, at_all if is_public else so_often, name) for hit, at_all, so_often, name in lone
        ]
        table = pd.DataFrame(trials, columns=["is_hit", "chance", "column"])
        hits = table[table.is_hit.to_numpy(bool)].sort_values("chance", kind="stable")
        extremes = beyond_chances(table.is_hit.to_numpy(bool), table.chance.to_numpy(float))
        return {
            "values": best_of(by_column),
            "extremes": extremes._replace(columns=tuple(hits.column.unique())),
        }

    def _strangers(self, count: int) -> tuple[Floats, Floats]:
        """Return the surprisal of real rows' best matches among the others, and their distances."""
        groups = self._sampled[:count]
        surprisals = self._surprisals(self._codes[groups], 1)
        surprisal, distances = _beyond_rarest(surprisals), np.zeros((len(groups), 2))
        is_alone = self._sampled_holders[:count] == 1
        alone = groups[is_alone]
        hits = self._search(self._distinct[alone], self._codes[alone], surprisals[is_alone], alone)
        surprisal[is_alone], distances[is_alone] = hits.further, hits.distances
        return surprisal, distances

    def _search(self, values: Floats, codes: Ints, surprisals: Floats, own: Ints) -> Hits:
        """Find the best matches of rows that are no copies, among groups that are not their own."""
        most = min(np.bincount(self.persons).max(), _MOST_OWN_ROWS) if (own >= 0).any() else 0
        distances, found = self._index.nearest(values, _NEIGHBOURS + most)
        order = np.argsort(self._is_own(found, own[:, None]), axis=1, kind="stable")
        order = order[:, :_NEIGHBOURS]
        nearest = np.take_along_axis(found, order, axis=1)
        distances = np.take_along_axis(distances, order[:, [0, min(1, order.shape[1] - 1)]], axis=1)

        rarest = np.argsort(-surprisals * (codes >= 0), axis=1, kind="stable")[:, :_RAREST]
        places = self._starts[rarest] + np.take_along_axis(codes, rarest, axis=1).clip(0)
        candidates = np.hstack([nearest, *(each[places] for each in self._outer_holders)])
        shared = np.empty(candidates.shape)
        for part in chunks(len(values), _CELLS // (candidates.shape[1] * codes.shape[1])):
            is_shared = self._codes[candidates[part]] == codes[part, None]
            shared[part] = np.einsum("ikj,ij->ik", is_shared, surprisals[part])
        shared[self._is_own(candidates, own[:, None])] = 0
        rows, best = np.arange(len(values)), shared.argmax(axis=1)
        source, most_shared = candidates[rows, best], shared[rows, best]
        completeness = most_shared / np.maximum(surprisals.sum(axis=1), 1e-12)
        further = _beyond_rarest(surprisals * (self._codes[source] == codes)) * (most_shared > 0)
        return Hits(nearest, distances, source, most_shared, completeness, further)

    @cached_property
    def _starts(self) -> Ints:
        """Where each column's values start, among those of all columns."""
        return np.cumsum([0, *(len(column.holders) for column in self._columns)])

    @cached_property
    def _outer_holders(self) -> Ints:
        """For each value of each column, the first and the last group that holds it."""
        holders = np.zeros((2, self._starts[-1]), np.int32)
        groups = np.arange(len(self._codes))
        for start, codes in zip(self._starts, self._codes.T, strict=False):
            holders[0, start + codes[::-1]], holders[1, start + codes] = groups[::-1], groups
        return holders

    def _codes_of(self, values: Floats) -> Ints:
        pairs = zip(self._columns, values.T, strict=True)
        return np.column_stack([column.find(cells) for column, cells in pairs])

    def _surprisals(self, codes: Ints, own: int) -> Floats:
        """Return each cell's surprisal, where `own` of its holders are the row itself."""
        return np.column_stack(
            [
                column.surprisal(column.holders[cells] * (cells >= 0) - own)
                for column, cells in zip(self._columns, codes.T, strict=True)
            ]
        )

    def _equal_to(self, values: Floats) -> Ints:
        """Return the group that each row equals, or `NOBODY`."""
        # Only groups that have one of these values in the most varied column can be equal.
        j = int(np.diff(self._starts).argmax())
        near = np.flatnonzero(np.isin(self._codes[:, j], self._columns[j].find(values[:, j])))
        equal = duplicate_groups(np.vstack([self._distinct[near], values]))[len(near) :]
        return np.asarray(np.append(near, NOBODY)[np.minimum(equal, len(near))])

    def _is_own(self, groups: Ints, own: Ints) -> Bools:
        """Return whether a group is the `own` one, or another that is only that person's."""
        theirs = (self._owners[groups] == self._owners[own]) & (self._holders[groups] == 1)
        return np.asarray((own != NOBODY) & (theirs | (groups == own)))


def best_of(tests: list[Excess]) -> Excess:
    """Return the most significant of several tests, with Bonferroni's adjustment."""
    best = min(tests, default=Excess())
    return best._replace(p_value=min(best.p_value * max(len(tests), 1), 1.0))


def in_few_steps(weights: Any) -> Floats:
    """Round weights to powers of two. The permutation test is far quicker if many are equal."""
    return np.where(weights >= 2**-6, 2 ** np.round(np.log2(np.maximum(weights, 2**-6))), 0.0)


def _beyond_rarest(surprisals: Floats) -> Floats:
    return np.asarray(surprisals.sum(axis=1) - surprisals.max(axis=1))
