"""Look for a small change by calling the model, for one whose structure cannot be read.

A near synthetic row of the wanted class gives a first answer. A greedy walk from the query then
tries to do better: it spends that answer's cost in small parts, each on the change that raises the
odds of a wanted class most for its price. Every answer is shortened for as long as it stays valid.
"""

import numpy as np

from counterleak.core.parallel import chunks
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.least.moves import Moves, fold, multiples, unfold
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers.batch import Queries, ranks_within

_WALKS = 2
_STEPS = 12
# The sizes of a number's trial moves, as shares of the cost that is to be beaten.
_SHARES = np.array([1 / 8, 1 / 3, 0.9])
_HALVINGS = 10
# Beyond this many changes, the cheapest are shortened only together with the others.
_ONE_BY_ONE = 24
_CELLS = 2_000_000


class Best:
    """The cheapest valid row that has been offered for each query."""

    def __init__(self, queries: Queries) -> None:
        self.queries = queries
        self.rows, self.costs = queries.values.copy(), np.full(len(queries), np.inf)

    def offer(self, rows: Floats, owner: Ints) -> Bools:
        """Keep the encoded rows that are valid and cheaper. Return which ones are valid."""
        rows = self.queries.feasible_set.stored(rows)
        valid = self.queries.accepts(rows, owner) if len(owner) else np.zeros(0, bool)
        self.keep(rows[valid], owner[valid])
        return valid

    def keep(self, rows: Floats, owner: Ints) -> None:
        """Keep those of the valid rows that are cheaper."""
        costs = self.queries.feasible_set.take(owner).cost(rows)
        order = np.lexsort((costs, owner))
        order = order[ranks_within(owner[order]) == 0]
        order = order[costs[order] < self.costs[owner[order]]]
        self.rows[owner[order]], self.costs[owner[order]] = rows[order], costs[order]


def search_by_trial(anchors: NeighbourIndex, moves: Moves, best: Best, some: Ints) -> None:
    """Improve the answers of the queries at the positions `some`."""
    width = moves.own.shape[1]
    options = 2 * len(_SHARES) * width + sum(each.shape[1] for each in moves.allowed.values())
    for part in chunks(len(some), _CELLS // (options * width)):
        owner = some[part]
        rows, whose = anchors.first_valid(
            best.queries.take(owner), lambda queries, rows: queries.feasible_set.project(rows)
        )
        _shorten(best, rows, owner[whose])
        for _ in range(_WALKS):
            _shorten(best, *_walk(moves.take(owner), best, owner))
            owner = owner[np.isfinite(best.costs[owner])]


def _walk(moves: Moves, best: Best, owner: Ints) -> tuple[Floats, Ints]:
    """Return valid rows that the greedy walks of some queries reached, and their queries."""
    queries, compiled = best.queries.take(owner), moves.compiled
    feasible_set, wanted = queries.feasible_set, queries.wanted
    rows, cheapest = feasible_set.project(queries.values), Best(queries)
    budget = np.minimum(best.costs[owner], 8 * compiled.weights.max())
    amounts = np.flatnonzero(compiled.is_amount).repeat(2 * len(_SHARES))
    reach = np.resize(np.append(_SHARES, -_SHARES), len(amounts))
    reach /= np.maximum(compiled.prices[amounts], 1e-30)
    columns = np.concatenate([amounts, *([j] * each.shape[1] for j, each in moves.allowed.items())])
    columns = columns.astype(np.intp)

    def odds(probabilities: Floats, whose: Ints) -> Floats:
        good, bad = (np.max(probabilities * side[whose], axis=1) for side in (wanted, ~wanted))
        return np.asarray(np.log(good + 1e-12) - np.log(bad + 1e-12))

    active, arrived = np.arange(len(owner)), np.zeros(len(owner), bool)
    merit = odds(queries.predict(rows).probabilities, active) if len(owner) else budget
    for _ in range(_STEPS):
        here, some = fold(compiled, rows[active]), moves.take(active)
        low, high, steps = some.low[:, amounts], some.high[:, amounts], moves.steps[amounts]
        numbers = here[:, amounts] + budget[active, None] * reach
        numbers = np.where(reach > 0, *(multiples(numbers, steps, up) for up in (True, False)))
        numbers = np.where(some.has_size[:, amounts], numbers, np.where(reach > 0, high, low))
        codes = (np.where(each, np.arange(each.shape[1]), np.nan) for each in some.allowed.values())
        targets = np.hstack([np.minimum(np.maximum(numbers, low), high), *codes])
        is_new = ~np.isnan(targets) & (targets != here[:, columns])
        is_new[:, 1:] &= (targets[:, 1:] != targets[:, :-1]) | (columns[1:] != columns[:-1])
        query, option = np.nonzero(is_new)
        trials, whose = here[query], active[query]
        trials[np.arange(len(query)), columns[option]] = targets[query, option]
        trials, limits = unfold(compiled, trials), feasible_set.take(whose)
        trials = limits.project(trials) if compiled.rules else limits.stored(trials)
        costs = limits.cost(trials)
        useful = (costs < 1.25 * best.costs[owner[whose]]) & limits.holds(trials)
        if not useful.any():
            break
        trials, whose, costs = trials[useful], whose[useful], costs[useful]
        probabilities, valid = queries.judge(trials, whose)
        cheapest.keep(trials[valid], whose[valid])
        after = odds(probabilities, whose)
        extra = np.maximum(costs - feasible_set.cost(rows)[whose], 1e-12)
        rate = np.nan_to_num((after - merit[whose]) / extra)
        order = np.lexsort((-rate, whose))
        order = order[(ranks_within(whose[order]) == 0) & (rate[order] > 0)]
        rows[whose[order]], merit[whose[order]] = trials[order], after[order]
        arrived[whose[order]] = valid[order]
        active = whose[order[~valid[order]]]
    # The cheapest valid row on the way need not be the one that is cheapest once shortened.
    passed = np.isfinite(cheapest.costs) & ~(arrived & same(cheapest.rows, rows).all(axis=1))
    return np.vstack([rows[arrived], cheapest.rows[passed]]), np.append(
        owner[arrived], owner[passed]
    )


def _shorten(best: Best, rows: Floats, owner: Ints) -> None:
    """Take back as much of each valid row's changes as the model allows, and keep the results."""
    queries = best.queries.take(owner)
    feasible_set, compiled = queries.feasible_set, queries.feasible_set.compiled
    starts = feasible_set.project(queries.values)
    has_size = compiled.is_amount & ~np.isnan(compiled.without_codes(starts))

    def attempt(some: Ints, trials: Floats) -> Bools:
        trials = feasible_set.take(some).project(trials)
        valid = feasible_set.take(some).cost(trials) <= feasible_set.take(some).cost(rows[some])
        if len(new := np.flatnonzero(valid & ~same(trials, rows[some]).all(axis=1))):
            valid[new] = queries.accepts(trials[new], some[new])
        rows[some[valid]] = trials[valid]
        return valid

    def pull_back(cells: Bools) -> None:
        some = np.flatnonzero((cells & has_size & (rows != starts)).any(axis=1))
        ends, back = rows[some], np.zeros(len(some))
        moved = np.where(cells & has_size, rows - starts, 0.0)[some]
        for share in 0.5 ** np.arange(1, _HALVINGS + 1) if len(some) else ():
            back += share * attempt(some, ends - (back + share)[:, None] * moved)

    def dearest_first() -> list[Bools]:
        costs = compiled.costs(starts, rows)
        ranks = np.argsort(np.argsort(-costs, axis=1, kind="stable"), axis=1)
        ranks = np.where(compiled.changes(starts, rows), ranks, -1)[:, compiled.leaders]
        return [ranks == rank for rank in range(min(ranks.max(initial=-1) + 1, _ONE_BY_ONE))]

    for cells in dearest_first():
        some = np.flatnonzero(cells.any(axis=1))
        attempt(some, np.where(cells, starts, rows)[some])
    pull_back(np.ones(rows.shape, bool))
    for cells in dearest_first():
        pull_back(cells & (compiled.changes(starts, rows).sum(axis=1, keepdims=True) > 1))
    best.keep(rows, owner)
