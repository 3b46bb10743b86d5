"""Find the nearest rows of a wanted class, among the rows that an explainer may use."""

from collections.abc import Callable

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile, duplicate_groups, first_of_each, same
from counterleak.core.service import Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers.batch import Queries, is_wanted, ranks_within
from counterleak.search.neighbours import Neighbours

_CELLS = 4_000_000
_MOST_CONFIDENT = 48
_ROUNDS, _MOVES = 8, 128
# The index gives all categories one price, so with `costs` this many more rows are compared.
_SPARE = 32

# Adapts one row to each query, for instance by projecting it onto the feasible set.
Adapt = Callable[[Queries, Floats], Floats]


class NeighbourIndex:
    """One nearest-neighbour index per decided class, over the `usable` rows (by default all)."""

    def __init__(
        self,
        profile: Profile,
        compiled: CompiledConstraints,
        values: Floats,
        predictions: Predictions,
        usable: Ints | None = None,
        keys: Floats | None = None,
    ) -> None:
        """Build the index. With a feasible set's `keys`, searches respect each query's limits."""
        usable = np.arange(len(values)) if usable is None else usable
        self._incomplete = np.flatnonzero(profile.has_missing)
        if keys is not None:
            keys = np.hstack([keys, 0 * values[:, self._incomplete]])
        self.values: Floats = values[usable]
        self.classes: Ints = predictions.classes[usable]
        self._confidence = predictions.probabilities[usable, self.classes]
        self._schema, self._has_keys = profile.schema, keys is not None
        self._by_class, self._compiled = {}, compiled
        weights = compiled.relative_weights
        scale = profile.span * weights.max(where=profile.schema.categorical, initial=1.0) / weights
        for decided in np.unique(self.classes):
            if is_wanted(self._schema, -2, decided):
                of_class = np.flatnonzero(self.classes == decided)
                own_keys = None if keys is None else keys[usable[of_class]]
                rows = compiled.without_codes(self.values[of_class])
                index = Neighbours(profile, rows, scale, own_keys)
                self._by_class[decided] = of_class, index

    def nearest_unlike(
        self, queries: Queries, k: int, allow_missing: bool = True
    ) -> tuple[Ints, Ints]:
        """Return up to `k` rows of a wanted class per query, nearest first, and each one's query.

        With `costs`, the nearest rows are those that cost least to move to.
        Without `allow_missing`, an index with keys skips rows that lack a value that the query has.
        """
        owners, rows = [np.empty(0, int)], [np.empty(0, int)]
        distances: list[Floats] = [np.empty(0)]
        compiled = self._compiled
        for decided, (of_class, index) in self._by_class.items():
            if len(asking := np.flatnonzero(queries.predictions.classes != decided)):
                feasible_set, within = queries.feasible_set.take(asking), None
                if self._has_keys:
                    lacks = np.isnan(feasible_set.queries[:, self._incomplete]) | allow_missing
                    within = (
                        np.hstack([feasible_set.low, np.zeros(lacks.shape)]),
                        np.hstack([feasible_set.high, np.zeros(lacks.shape)]),
                        np.hstack([np.isnan(feasible_set.keys(feasible_set.queries)), lacks]),
                    )
                asked = compiled.without_codes(feasible_set.queries)
                count = k + _SPARE * compiled.is_priced
                distance, nearest = index.nearest(asked, count, within=within)
                for n in range(nearest.shape[1] if compiled.is_priced else 0):
                    costs = feasible_set.cost(self.values[of_class[nearest[:, n]]])
                    distance[:, n] = np.where(np.isfinite(distance[:, n]), costs, np.inf)
                found = np.isfinite(distance)
                owners.append(asking[np.nonzero(found)[0]])
                rows.append(of_class[nearest[found]])
                distances.append(distance[found])
        if len(owners) <= 2 and not compiled.is_priced:
            return rows[-1], owners[-1]
        owner, row = np.concatenate(owners), np.concatenate(rows)
        order = np.lexsort((row, np.concatenate(distances), owner))
        owner, row = owner[order], row[order]
        rank = ranks_within(owner)
        return row[rank < k], owner[rank < k]

    def first_valid(self, queries: Queries, adapt: Adapt, count: int = 1) -> tuple[Floats, Ints]:
        """Return up to `count` rows per query that are valid after `adapt`, and each one's query.

        It tries near rows, further rows, the rows that the model is most confident of, and last a
        blend of those. The work is therefore bounded even where no answer exists.
        """
        found, owners = [queries.values[:0]], [np.empty(0, int)]
        pending = np.arange(len(queries))
        for k in (4 * count, 24 + 4 * count, None):
            for part in chunks(
                len(pending), _CELLS // (_MOST_CONFIDENT + count) // self.values.shape[1]
            ):
                some = queries.take(pending[part])
                rows, owner = self._confident(some) if k is None else self.nearest_unlike(some, k)
                candidates = adapt(some.take(owner), self.values[rows])
                valid = np.flatnonzero(some.accepts(candidates, owner))
                rank = ranks_within(owner[valid])
                found.append(candidates[valid[rank < count]])
                owners.append(pending[part][owner[valid[rank < count]]])
            pending = np.setdiff1d(pending, np.concatenate(owners))
        for part in chunks(len(pending), _CELLS // _MOVES // self.values.shape[1]):
            blends, reached = self._climb(queries.take(pending[part]), adapt)
            found.append(blends[reached])
            owners.append(pending[part][reached])
        return np.vstack(found), np.concatenate(owners)

    def _climb(self, queries: Queries, adapt: Adapt) -> tuple[Floats, Bools]:
        """Repeatedly copy the value, from any confident row, that most helps a wanted class."""
        leaders, wanted = queries.feasible_set.compiled.leaders, queries.wanted
        donors = self.values[self._confident_rows()]
        moves = [
            (donor, leader)
            for leader in np.unique(leaders)
            for donor in first_of_each(duplicate_groups(donors[:, leaders == leader]))
        ]
        # The most confident donors come first. On a wide table each round tries other moves.
        donor, leader = np.array(sorted(moves), int).reshape(-1, 2).T
        rows, merit = adapt(queries, queries.values), np.full(len(queries), -1.0)
        valid, active = np.zeros(len(queries), bool), np.arange(len(queries))
        for turn in range(_ROUNDS if len(moves) else 0):
            some = (turn * _MOVES + np.arange(min(_MOVES, len(moves)))) % len(moves)
            owner, move = active.repeat(len(some)), np.tile(some, len(active))
            candidates = np.where(leaders == leader[move, None], donors[donor[move]], rows[owner])
            candidates = adapt(queries.take(owner), candidates)
            new = ~same(candidates, rows[owner]).all(axis=1)
            candidates, owner = candidates[new], owner[new]
            probabilities, done = queries.judge(candidates, owner)
            reached = np.nan_to_num((probabilities * wanted[owner]).max(axis=1), nan=-1) + done
            order = np.lexsort((-reached, owner))
            best = order[ranks_within(owner[order]) == 0]
            best = best[reached[best] > merit[owner[best]]]
            rows[owner[best]], merit[owner[best]] = candidates[best], reached[best]
            valid[owner[best]] = done[best]
            if not len(active := owner[best][~done[best]]):
                break
        return rows, valid

    def _confident(self, queries: Queries) -> tuple[Ints, Ints]:
        rows = self._confident_rows()
        owner, which = np.nonzero(queries.wanted[:, self.classes[rows]])
        return rows[which], owner

    def _confident_rows(self) -> Ints:
        picked = [np.empty(0, int)]
        for of_class, _ in self._by_class.values():
            ranked = of_class[np.argsort(-self._confidence[of_class], kind="stable")]
            # The most confident rows tend to be alike, so take them at widening intervals.
            ranks = np.geomspace(1, len(ranked), max(2 * _MOST_CONFIDENT // len(self._by_class), 4))
            picked.append(ranked[np.unique(ranks.astype(int) - 1)])
        # Classes take turns, so that the start of the list serves every query.
        turns = np.concatenate([np.arange(len(each)) for each in picked])
        return np.concatenate(picked)[np.argsort(turns, kind="stable")]
