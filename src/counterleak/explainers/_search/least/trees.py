"""Price the slots of a tree ensemble for each query, and search them for the least change.

A number lands just inside its slot, on a round value where that costs next to nothing. A threshold
may be a training value, as XGBoost's are, and one that few people have is stepped over.
"""

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.core.parallel import chunks
from counterleak.core.types import Bools, Floats
from counterleak.explainers._search.common_values import one_per_person
from counterleak.explainers._search.cuts import CutSearch
from counterleak.explainers._search.least.moves import Grid, Moves, multiples
from counterleak.models.structure.forms import TreeEnsemble

# A round value is a multiple of this share of its column's scale.
_ROUND = 1e-4
# A value is rare if fewer people have it. In a small table, a twentieth of them is enough.
_FEW = 10
_CELLS = 500_000
# An ensemble of more nodes than _LARGE has more local optima, and gets twice the bands.
_BANDS, _LARGE = 32, 10_000
# The bands keep as many states as this many trees' worth of work allows.
_WORK, _NARROWEST, _WIDEST = 400, 4, 48


class TreeSearch:
    """The search for the least change on a tree ensemble over folded rows."""

    def __init__(
        self, trees: TreeEnsemble, grid: Grid, compiled: CompiledConstraints, values: Floats
    ) -> None:
        """Find where a value lands in each slot. `values` are the encoded training rows."""
        self.cuts = cuts = CutSearch(trees)
        self._bands = _BANDS * (2 if len(trees.column) > _LARGE else 1)
        self._width = int(np.clip(_WORK // len(trees.roots), _NARROWEST, _WIDEST))
        # The value that is taken in each slot from below, and from above.
        self.first, self.last = cuts.upper.copy(), cuts.upper.copy()
        people = values[one_per_person(values)]
        for j in np.flatnonzero(compiled.is_amount).tolist():
            distinct, holders = np.unique(people[:, j], return_counts=True)
            rare = distinct[holders < np.clip(len(people) // 20, 2, _FEW)]
            slots = slice(cuts.firsts[j], cuts.firsts[j + 1] - 1)
            lower, upper = np.nextafter(cuts.lower[slots], np.inf), cuts.upper[slots]
            steps = max(grid.steps[j], _ROUND * grid.scales[j]), grid.steps[j]
            avoided = np.union1d(
                rare[_near(rare, upper[:-1], 1e-6 * (np.abs(rare) + grid.scales[j]))],
                compiled.codes.get(j, []),
            )
            self.first[slots] = _landings(lower, upper, steps, avoided)
            self.last[slots] = -_landings(-upper, -lower, steps, -avoided[::-1]) + 0.0

    def priced(self, moves: Moves) -> tuple[Floats, Floats]:
        """Return each query's nearest value in each slot, and its price or infinity."""
        cuts, column, start = self.cuts, self.cuts.column, self.cuts.slots(moves.own)
        own, low, high = (each[:, column] for each in (moves.own, moves.low, moves.high))
        targets = np.where(np.isnan(own), self.first, own).clip(self.first, self.last)
        targets = np.minimum(np.maximum(targets, low), high)
        is_open = (cuts.lower < targets) & (targets <= cuts.upper)
        for j, allowed in moves.allowed.items():
            slots = slice(cuts.firsts[j], cuts.firsts[j] + allowed.shape[1])
            targets[:, slots], is_open[:, slots] = cuts.upper[slots], allowed
        costs = np.where(is_open, moves.prices(column, targets), np.inf)
        stays = np.nonzero(moves.may_stay)[0], start[moves.may_stay]
        targets[stays], costs[stays] = moves.own[moves.may_stay], 0.0
        return targets, costs

    def search(self, moves: Moves, direction: Floats, least: Floats) -> tuple[Floats, Bools]:
        """Return a folded row for each query, and whether `direction @ scores > least` there."""
        rows, found = moves.own.copy(), np.zeros(len(moves.own), bool)
        for part in chunks(len(rows), _CELLS // len(self.cuts.column)):
            some = moves.take(part)
            targets, costs = self.priced(some)
            # A value that may not stay counts as changed, even if it keeps its slot.
            start = np.where(some.may_stay, self.cuts.slots(some.own), self.cuts.firsts[1:] - 1)
            goal = direction, np.tile(least, (len(start), 1)), moves.max_changes
            slots, total = self.cuts.cheapest(start, costs, *goal, self._bands, self._width)
            rows[part], found[part] = np.take_along_axis(targets, slots, 1), np.isfinite(total)
        return rows, found


def _near(values: Floats, ordered: Floats, tolerance: Floats | float) -> Bools:
    """Mark the values that have one of the sorted `ordered` within the tolerance."""
    return np.asarray(
        np.searchsorted(ordered, values - tolerance) < np.searchsorted(ordered, values + tolerance)
    )


@np.errstate(over="ignore", invalid="ignore")
def _landings(low: Floats, high: Floats, steps: tuple[float, float], avoided: Floats) -> Floats:
    """Return the first value in each interval: a round one, or else one at the finest step.

    It is NaN if the interval has none, and is among the `avoided` only if there is no other.
    """
    candidates = []
    for step in steps:
        first = multiples(low, step, True)
        first = np.where(first < low, multiples(first + step / 2, step, True), first)
        candidates += [first, multiples(first + step / 2, step, True)]
    landings = np.where(candidates[2] <= high, candidates[2], np.nan)
    for each in candidates[::-1]:
        tolerance = np.minimum(1e-6 * np.abs(each), steps[1] / 2) + 1e-6 * steps[1]
        landings = np.where((each <= high) & ~_near(each, avoided, tolerance), each, landings)
    return landings
