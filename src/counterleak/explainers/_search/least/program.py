"""The least change as a mixed-integer program, which HiGHS solves or proves impossible.

Each column takes one *option*: a value, from which a number may slide further away. Trees follow
Kantchelian et al. (2016), as a unit of flow from each root that may take a branch only if the
chosen option does. Rules between columns and the cap on changes are linear in the options.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from counterleak.core.profile import same
from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.least.moves import Moves, multiples
from counterleak.explainers._search.least.trees import TreeSearch
from counterleak.models.structure.forms import LEAF, LinearModel

# An answer is proved least if none is cheaper by this share.
GAP = 1e-4
# A slide of more steps than this is continuous, and is rounded afterwards.
_MOST_STEPS = 10_000


class Solution(NamedTuple):
    """The cheapest folded row found, if any, and whether the solver finished."""

    row: Floats | None
    is_proved: bool


@dataclass(frozen=True)
class _Options:
    column: Ints
    value: Floats
    # The furthest value that the option may slide to.
    end: Floats


class _Program:
    """Variables from 0 to an upper bound, and linear constraints on them."""

    def __init__(self) -> None:
        self._variables: list[Floats] = []
        self._entries: list[tuple[Ints, Ints, Floats]] = []
        self._limits: list[Floats] = []
        self._size = self._rows = 0

    def variables(self, count: int, cost: Any = 0.0, upper: Any = 1.0, whole: Any = False) -> Ints:
        self._variables.append(
            np.column_stack(np.broadcast_arrays(cost, upper, whole, [0] * count))
        )
        self._size += count
        return np.arange(self._size - count, self._size)

    def require(self, count: int, low: Any, high: Any, *terms: tuple[Any, Any, Any]) -> None:
        """Add `count` constraints. Each term has constraint numbers, variables and weights."""
        for term in terms:
            rows, variables, weights = map(np.ravel, np.broadcast_arrays(*term))
            self._entries.append((self._rows + rows, variables, weights))
        self._limits.append(np.column_stack(np.broadcast_arrays(low, high, [0] * count)))
        self._rows += count

    def solve(self, seconds: float) -> Any:
        cost, upper, whole, _ = np.vstack(self._variables).T
        rows, variables, weights = map(np.concatenate, zip(*self._entries, strict=True))
        matrix = sparse.csr_array((weights, (rows, variables)), shape=(self._rows, self._size))
        low, high, _ = np.vstack(self._limits).T
        return optimize.milp(
            cost,
            integrality=whole,
            bounds=optimize.Bounds(0, upper),
            constraints=optimize.LinearConstraint(matrix, low, high),
            options={"time_limit": seconds, "mip_rel_gap": GAP},
        )


def solve(
    model: TreeSearch | LinearModel,
    moves: Moves,
    direction: Floats,
    least: Floats,
    to_beat: float,
    seconds: float,
) -> Solution:
    """Find the cheapest row for the one query of `moves` that costs less than `to_beat`."""
    own, compiled, most = moves.own[0], moves.compiled, to_beat * (1 - GAP)
    options = _tree_options(model, moves) if isinstance(model, TreeSearch) else _options(moves)
    stays = same(options.value, own[options.column])
    costs = np.where(stays, 0.0, moves.prices(options.column, options.value)[0])
    kept = costs <= most
    column, value, stays, costs = (
        options.column[kept],
        options.value[kept],
        stays[kept],
        costs[kept],
    )
    if len(np.unique(column)) < len(own):
        return Solution(None, True)
    length, step = np.nan_to_num(options.end[kept] - value), moves.steps[column]
    counts = np.rint(np.abs(length) / step)
    is_whole = counts <= _MOST_STEPS
    # A slide is counted in steps, or as a share of its length. Rounding may shift the latter.
    unit = np.where(is_whole, np.sign(length) * step, length)
    counts, error = np.where(is_whole, counts, 1.0), np.where(is_whole, 0.0, step / 2)
    slide_costs = np.abs(unit) * compiled.prices[column] * moves.has_size[0, column]

    program, each = _Program(), np.arange(len(column))
    # The solver's tolerances are absolute, so costs are scaled to lie well above them.
    scale = 100 / (to_beat if 0 < to_beat < np.inf else compiled.weights.mean())
    taken = program.variables(len(each), scale * costs, whole=True)
    slid = program.variables(len(each), scale * slide_costs, counts, is_whole)
    program.require(len(own), 1, 1, (column, taken, 1))
    program.require(len(each), -np.inf, 0, (each, slid, 1), (each, taken, -counts))
    spending = (0, taken, scale * costs), (0, slid, scale * slide_costs)
    program.require(1, -np.inf, scale * most, *spending)
    if moves.max_changes is not None:
        program.require(1, 0, moves.max_changes, (0, taken, ~stays))
    for columns, rule in compiled.rules:
        weights = np.zeros(len(own))
        weights[columns] = list(rule.weights.values())
        weights = weights[column]
        sizes = weights * np.nan_to_num(value)
        # A rule is waived while one of its columns keeps a missing value or a code.
        waiver = (weights != 0) & stays & ~moves.has_size[0, column]
        largest = np.abs(sizes) + np.abs(weights * length)
        relief = waiver * (len(columns) * largest.max() + abs(rule.constant) + 1)
        slack = (not rule.equal) * np.abs(weights) * error - relief
        strict = rule.strict * 1e-2 * np.abs(weights * step)[weights != 0].min()
        for sign in (1, -1) if rule.equal else (1,):
            sums = (0, taken, sign * sizes + slack), (0, slid, sign * weights * unit)
            program.require(1, -np.inf, -sign * rule.constant - strict, *sums)

    goals = np.arange(len(least))[:, None]
    if isinstance(model, TreeSearch):
        trees, flows = model.cuts.trees, _add_trees(program, model, column, value, taken)
        terms = [(goals, flows, direction @ trees.value.T)]
        program.require(len(least), least - direction @ trees.base, np.inf, *terms)
    else:
        rows = np.tile(own, (len(each), 1))
        rows[each, column] = value
        slopes = direction @ model.weights[column].T
        gains = direction @ (model.terms(rows)[each, column] - model.terms(own[None])[0, column]).T
        terms = [(goals, taken, gains - np.abs(slopes) * error), (goals, slid, slopes * unit)]
        program.require(len(least), least - direction @ model.scores(own[None])[0], np.inf, *terms)

    result = program.solve(seconds)
    # The statuses are 0 for solved and 2 for infeasible.
    if result.x is None:
        return Solution(None, result.status == 2)
    chosen, row = result.x[taken] > 0.5, own.copy()
    moved = multiples(value + unit * result.x[slid] - step / 2, step, True) + 0.0
    row[column[chosen]] = np.where(length == 0, value, moved)[chosen]
    return Solution(row, result.status == 0)


def _options(moves: Moves) -> _Options:
    """List the options to stay, to take another category, and to slide down, up or from nothing."""
    own, low, high = moves.own[0], moves.low[0], moves.high[0]
    below, above = (each[0] for each in moves.next_values())
    columns, jumps = np.arange(len(own)), np.where(moves.has_size[0], np.nan, low)
    parts = [(columns[stay], own[stay], own[stay]) for stay in moves.may_stay]
    for value, end in ((below, low), (above, high), (jumps, high)):
        is_open = ~np.isnan(value)
        parts.append((columns[is_open], value[is_open], end[is_open]))
    for j, allowed in moves.allowed.items():
        codes = np.flatnonzero(allowed[0] & (np.arange(allowed.shape[1]) != own[j])).astype(float)
        parts.append((np.full(len(codes), j), codes, codes))
    return _Options(*map(np.concatenate, zip(*parts, strict=True)))


def _tree_options(search: TreeSearch, moves: Moves) -> _Options:
    """List the nearest value of each open slot. Only a rule can make it pay to slide from there."""
    cuts, (targets, costs) = search.cuts, search.priced(moves)
    slots = np.flatnonzero(np.isfinite(costs[0]))
    parts = [(cuts.column[slots], targets[0, slots], targets[0, slots])]
    plain, in_rule = _options(moves), np.zeros(moves.own.shape[1], bool)
    for columns, _ in moves.compiled.rules:
        in_rule[columns] = True
    for j, value, end in zip(plain.column, plain.value, plain.end, strict=True):
        if in_rule[j] and abs(end - value) > 0:
            within = slice(cuts.firsts[j], cuts.firsts[j + 1] - 1)
            low = np.maximum(search.first[within], min(value, end))
            high = np.minimum(search.last[within], max(value, end))
            near, far = (
                each[low <= high] for each in ((low, high) if end > value else (high, low))
            )
            parts.append((np.full(len(near), j), near, far))
    return _Options(*map(np.concatenate, zip(*parts, strict=True)))


def _add_trees(
    program: _Program, search: TreeSearch, column: Ints, value: Floats, taken: Ints
) -> Ints:
    """Add a variable for each node, which is 1 if the row passes through it, and return those."""
    cuts, trees = search.cuts, search.cuts.trees
    slot = np.empty(len(column), np.intp)
    for j, (first, end) in enumerate(zip(cuts.firsts, cuts.firsts[1:], strict=False)):
        slot[column == j] = first + np.searchsorted(cuts.upper[first : end - 1], value[column == j])
    # Whether the chosen slot is this one or an earlier one of its column.
    slots = np.arange(len(cuts.column))
    up_to, later = program.variables(len(slots)), np.setdiff1d(slots, cuts.firsts)
    terms = (slots, up_to, 1), (later, up_to[later - 1], -1), (slot, taken, -1)
    program.require(len(slots), 0, 0, *terms)

    flows, nodes = program.variables(len(trees.column)), np.flatnonzero(trees.column != LEAF)
    each, left, right = np.arange(len(nodes)), flows[trees.left[nodes]], flows[trees.right[nodes]]
    program.require(len(trees.roots), 1, 1, (np.arange(len(trees.roots)), flows[trees.roots], 1))
    program.require(len(nodes), 0, 0, (each, flows[nodes], -1), (each, left, 1), (each, right, 1))
    # The options that go left: those up to a number's cut, a set of codes, and a missing value.
    numeric = np.flatnonzero(cuts.last_left[nodes] >= 0)
    goes_left = [(numeric, up_to[cuts.last_left[nodes[numeric]]])]
    for option in np.flatnonzero(np.isnan(value) | (trees.levels[column] > 0)).tolist():
        splits = np.flatnonzero(trees.column[nodes] == column[option])
        splits = splits[trees.goes_left(nodes[splits], np.full(len(splits), value[option]))]
        goes_left.append((splits, np.full(len(splits), taken[option])))
    rows, variables = map(np.concatenate, zip(*goes_left, strict=True))
    program.require(len(nodes), -np.inf, 0, (each, left, 1), (rows, variables, -1))
    program.require(len(nodes), -np.inf, 1, (each, right, 1), (rows, variables, 1))
    return flows
