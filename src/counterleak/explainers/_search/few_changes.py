"""Follow `max_changes`, `max_relative`, `codes` and `costs`, which the published methods lack.

The method first answers as if any number of changes were allowed, and needless changes are undone.
A query that still has no valid answer gets a greedy search, which changes one feature at a time to
one of a few values that the method may hand out. So does a query whose answer changes a dear
feature, and the cheaper of its two answers is kept.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.core.parallel import chunks
from counterleak.core.profile import duplicate_groups, first_of_each, same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.sparsify import undo_needless
from counterleak.explainers.batch import Queries, ranks_within

_QUANTILES = (0.002, 0.03, 0.15, 0.32, 0.5, 0.68, 0.85, 0.97, 0.998)
_MOST_CATEGORIES = 24
_MOST_ROUNDS = 10
_SHRINKING_ROUNDS = 4
_CELLS = 4_000_000

# From queries to encoded candidates, and the position of each one's query.
Propose = Callable[[Queries], tuple[Floats, Ints]]
# Improves valid rows, given one query for each.
Improve = Callable[[Queries, Floats], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """The changes to try. Move m sets the feature `leader[m]` to its value in `rows[row[m]]`."""

    rows: Floats
    row: Ints
    leader: Ints
    # The features whose change is a reason to search for a cheaper answer.
    is_dear: Bools

    @classmethod
    def if_needed(
        cls, compiled: CompiledConstraints, get_rows: Callable[[], Floats], for_prices: bool = True
    ) -> Self | None:
        """Take a few quantiles of each number in some rows, and the commonest categories.

        Return None if no constraint calls for the search.
        """
        is_dear = compiled.is_dear & for_prices
        is_limited = compiled.max_changes or compiled.codes or (compiled.max_relative >= 0).any()
        if not (is_limited or is_dear.any()):
            return None
        rows, moves = compiled.without_codes(get_rows()), []
        for j in np.unique(compiled.leaders).tolist():
            cells = rows[:, compiled.leaders == j]
            known = np.flatnonzero(~np.isnan(cells).any(axis=1))
            if not len(known):
                continue
            if compiled.is_amount[j]:
                ranks = np.rint(np.multiply(_QUANTILES, len(known) - 1)).astype(int)
                picked = known[np.argsort(cells[known, 0], kind="stable")[ranks]]
                picked = picked[first_of_each(duplicate_groups(cells[picked]))]
            else:
                groups = duplicate_groups(cells[known])
                commonest = np.argsort(-np.bincount(groups), kind="stable")[:_MOST_CATEGORIES]
                picked = known[first_of_each(groups)[commonest]]
            moves += [(row, j) for row in picked.tolist()]
        row, leader = np.array(moves, int).reshape(-1, 2).T
        used, row = np.unique(row, return_inverse=True)
        return cls(rows[used], row, leader, is_dear)

    def applied(self, queries: Queries, rows: Floats, allowed: Bools) -> tuple[Floats, Ints]:
        """Return each row after each move of a feature that is `allowed` for it, and its position.

        The results are projected, and those that repeat or have too many changes are left out.
        """
        feasible_set = queries.feasible_set
        owner, move = np.nonzero(allowed[:, self.leader])
        is_moved = feasible_set.compiled.leaders == self.leader[move, None]
        asking = feasible_set.take(owner)
        moved = asking.project(np.where(is_moved, self.rows[self.row[move]], rows[owner]))
        new = asking.holds(moved) & ~same(moved, rows[owner]).all(axis=1)
        # Values beyond a bound all become that bound, and they follow each other.
        new[1:] &= ~same(moved[1:], moved[:-1]).all(axis=1) | (owner[1:] != owner[:-1])
        return moved[new], owner[new]


def propose_within_limits(
    propose: Propose,
    queries: Queries,
    moves: Moves | None,
    count: int = 1,
    improve: Improve | None = None,
) -> tuple[Floats, Ints]:
    """Run `propose`, and search for up to `count` answers where it leaves a query without one.

    Without `moves`, `propose` runs alone.
    """
    if moves is None:
        return propose(queries)
    uncapped = replace(queries.feasible_set, max_changes=None)
    rows, owner = propose(replace(queries, feasible_set=uncapped))
    rows = with_fewer_changes(queries.take(owner), rows)
    valid = queries.accepts(rows, owner)
    rows, owner = rows[valid], owner[valid]
    found, owners = [rows], [owner]
    # Several answers are meant to differ, so no cheaper one replaces any of them.
    is_dear = ~same(rows, queries.values[owner])[:, moves.is_dear & (count == 1)].all(axis=1)
    stuck = np.setdiff1d(np.arange(len(queries)), owner[~is_dear])
    for part in chunks(len(stuck), _CELLS // (count * max(len(moves.row), 1) * rows.shape[1])):
        some = queries.take(stuck[part])
        more, whose = _climb(some, moves, count)
        more = _shrink(some.take(whose), more, moves)
        found.append(more if improve is None else improve(some.take(whose), more))
        owners.append(stuck[part][whose])
    rows, owner = np.vstack(found), np.concatenate(owners)
    return _cheapest(queries, rows, owner, 1) if is_dear.any() else (rows, owner)


def with_fewer_changes(queries: Queries, rows: Floats) -> Floats:
    """Undo the needless changes of each row that has more than `max_changes`."""
    feasible_set, rows = queries.feasible_set, rows.copy()
    if feasible_set.max_changes is not None:
        over = np.flatnonzero(feasible_set.count_changes(rows) > feasible_set.max_changes)
        rows[over] = undo_least_useful(queries.take(over), rows[over])
    return rows


def undo_least_useful(queries: Queries, rows: Floats) -> Floats:
    """Undo needless changes, first those that add the least probability for their price."""
    queries = replace(queries, feasible_set=replace(queries.feasible_set, max_changes=None))
    compiled, rows = queries.feasible_set.compiled, rows.copy()
    for part in chunks(len(rows), _CELLS // rows.shape[1] ** 2):
        some, full = queries.take(part), rows[part]
        owner, leader = np.nonzero(compiled.changes(some.values, full))
        undone = np.where(compiled.leaders == leader[:, None], some.values[owner], full[owner])
        lost = _chance(some, full, np.arange(len(full)))[0][owner] - _chance(some, undone, owner)[0]
        worth = np.full(full.shape, np.nan)
        # The small constant lets the price decide between changes that add nothing alone.
        worth[owner, leader] = (np.maximum(lost, 0) + 1e-9) / compiled.relative_weights[leader]
        rows[part] = undo_needless(some, full, worth)
    return rows


def _climb(queries: Queries, moves: Moves, count: int) -> tuple[Floats, Ints]:
    """Take the most helpful move in each round, and return the cheapest valid rows on the way."""
    feasible_set, compiled = queries.feasible_set, queries.feasible_set.compiled
    starts, everyone = feasible_set.project(queries.values), np.arange(len(queries))
    chance, valid = _chance(queries, starts, everyone)
    found = starts[valid]
    whose: Ints = everyone[valid]
    # Cheap features get their turn first. Where that fails, only the gain counts.
    for weights in (compiled.relative_weights, None) if compiled.is_priced else (None,):
        rows, merit, active = starts.copy(), chance.copy(), np.setdiff1d(everyone, whose)
        for _ in range(_MOST_ROUNDS):
            if not len(active):
                break
            some = queries.take(active)
            changed = compiled.changes(some.values, rows[active])
            has_room = changed.sum(axis=1, keepdims=True) < (feasible_set.max_changes or np.inf)
            tried, owner = moves.applied(some, rows[active], changed | has_room)
            owner = active[owner]
            # A row that costs more than the answers so far can lead to no better one.
            bound, last = np.full(len(queries), np.inf), ranks_within(whose) == count - 1
            bound[whose[last]] = feasible_set.take(whose[last]).cost(found[last])
            cheaper = feasible_set.take(owner).cost(tried) < bound[owner]
            tried, owner = tried[cheaper], owner[cheaper]
            reached, valid = _chance(queries, tried, owner)
            found, whose = np.vstack([found, tried[valid]]), np.append(whose, owner[valid])
            found, whose = _cheapest(queries, found, whose, count)

            gains = np.where(valid, 0.0, reached - merit[owner])
            if weights is not None:
                gains /= compiled.changes(rows[owner], tried) @ weights
            best = _first_per_query(-gains, owner)
            best = best[gains[best] > 0]
            active = owner[best]
            rows[active], merit[active] = tried[best], reached[best]
    return found, whose


def _shrink(queries: Queries, rows: Floats, moves: Moves) -> Floats:
    """Move changed features to cheaper values for as long as the rows stay valid."""
    feasible_set, active = queries.feasible_set, np.arange(len(rows))
    rows = undo_least_useful(queries, rows)
    for _ in range(_SHRINKING_ROUNDS):
        some = queries.take(active)
        changed = feasible_set.compiled.changes(some.values, rows[active])
        tried, owner = moves.applied(some, rows[active], changed)
        owner = active[owner]
        costs = feasible_set.take(owner).cost(tried)
        cheaper = np.flatnonzero(costs < feasible_set.cost(rows)[owner])
        cheaper = cheaper[queries.accepts(tried[cheaper], owner[cheaper])]
        best = cheaper[_first_per_query(costs[cheaper], owner[cheaper])]
        rows[owner[best]] = tried[best]
        if not len(active := owner[best]):
            break
    return rows


def _cheapest(queries: Queries, rows: Floats, owner: Ints, count: int) -> tuple[Floats, Ints]:
    """Return each query's `count` cheapest rows that change different sets of features."""
    order = np.lexsort((queries.feasible_set.take(owner).cost(rows), owner))
    changed = queries.feasible_set.compiled.changes(queries.values[owner[order]], rows[order])
    order = order[first_of_each(duplicate_groups(np.column_stack([owner[order], changed])))]
    order = order[ranks_within(owner[order]) < count]
    return rows[order], owner[order]


def _chance(queries: Queries, rows: Floats, owner: Ints) -> tuple[Floats, Bools]:
    """Return each row's probability of its likeliest wanted class, and whether it is valid."""
    probabilities, valid = queries.judge(rows, owner)
    return np.nan_to_num((probabilities * queries.wanted[owner]).max(axis=1), nan=-1.0), valid


def _first_per_query(scores: Floats, owner: Ints) -> Ints:
    """Return the position of each query's lowest score."""
    order = np.lexsort((scores, owner))
    return np.asarray(order[ranks_within(owner[order]) == 0])
