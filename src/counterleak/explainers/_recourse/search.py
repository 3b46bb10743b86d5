"""Search for advice that is cheap and likely to survive retraining.

1. The student says what each round value of each feature gains in general.
2. Trial changes of one feature at a time show how much of that holds for this person.
3. A knapsack gives the cheapest plan for each size of gain, and the model scores them.
4. Steps 2 and 3 are repeated around the best plan so far.

The best plan has the highest estimated chance of survival, less a penalty for its cost.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from counterleak.core.profile import duplicate_groups, first_of_each
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._recourse.features import total_costs
from counterleak.explainers._recourse.knapsack import STAY, cheapest_plans
from counterleak.explainers._recourse.moves import Moves
from counterleak.explainers._recourse.scores import MAX_MARGIN, Scale
from counterleak.explainers._recourse.student import Student
from counterleak.explainers.batch import Queries, ranks_within

_ROUNDS = 3
_LEVELS = 32
# The plans reach up to a margin of this many times the noise.
_AMPLE = 9
# The student's share in the margin that a retrained model is expected to give.
_STUDENT_SHARE = 0.3
# How far below and above the model's margin the student is believed, as multiples of the noise.
_MOST_DOUBT, _MOST_HOPE = 6, 2
# The chance of survival that is worth multiplying the cost by e. Costs well below the second
# number, a share of a typical feature's range, are all about as easy.
_THRIFT, _SMALL_COST = 0.22, 0.03


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The search for queries that all move from one class to another."""

    student: Student
    scale: Scale
    # How much retraining is expected to change a margin: the scale of a logistic distribution.
    noise: float
    # The share of the way to the boundary that retraining is expected to take back.
    loss: float

    def best(self, queries: Queries, barred: Bools, extremes: bool = False) -> tuple[Floats, Ints]:
        """Return the best answer of each query that has one, without its `barred` columns.

        With `extremes`, an answer may name values that few people have.
        """
        own = self.scale.margins(queries.predictions, queries.wanted)
        deficits = np.maximum(-self.expected(queries.values, own), 0)
        need = deficits + _AMPLE * self.noise / 2
        general = Moves.of(self.student, queries.feasible_set, barred, need, extremes)
        scored = _ScoredPlans(self, queries, general)
        asked, plans = np.arange(len(queries)), np.full(general.features.shape, STAY)
        scored.margins_of(plans, asked)
        for turn in range(_ROUNDS + 2 * extremes):
            moves = scored.personalised(asked, plans[asked], need[asked])
            available = moves.gains.max(axis=2).sum(axis=1)
            if turn:
                gained = moves.gains_of(plans[asked, :, None]).sum(axis=(1, 2))
                boundary = gained - scored.expected[scored.best()[asked]]
                low = np.minimum(boundary, gained) - self.noise
                high = np.maximum(boundary + _AMPLE * self.noise, gained)
            else:
                low, high = 0.6 * deficits, 1.3 * deficits + 1.5 * _AMPLE * self.noise
            high = np.minimum(high, available)
            scored.add_cheapest(moves, asked, np.minimum(low, 0.7 * high), high)
            # Where the student promised too much, try larger changes, up to all that are open.
            best = scored.best()[asked]
            short = np.flatnonzero(~scored.valid[best] & (available > high))
            scored.add_cheapest(moves.take(short), asked[short], high[short], available[short])
            earlier, plans = plans, scored.plans[scored.best()]
            if not len(asked := np.flatnonzero((plans != earlier).any(axis=1))):
                break
        best = scored.best()
        owner = np.flatnonzero(scored.valid[best])
        return general.rows(plans[owner], owner), owner

    def expected(self, rows: Floats, margins: Floats) -> Floats:
        """Return the margins that a retrained model is expected to give, from the model's own."""
        if not self.student.is_faithful:
            return margins
        general = self.student.logits(rows).clip(-MAX_MARGIN, MAX_MARGIN)
        if self.scale.is_hard:
            return general
        # A student that is far from the model has seen no synthetic rows like these.
        doubts = (general - margins).clip(-_MOST_DOUBT * self.noise, _MOST_HOPE * self.noise)
        return np.asarray(margins + _STUDENT_SHARE * doubts)

    def merits(self, queries: Queries, rows: Floats, owner: Ints, expected: Floats) -> Floats:
        """Return each row's chance of survival, less the penalty for its cost."""
        compiled = queries.feasible_set.compiled
        small = _SMALL_COST * np.median(compiled.weights)
        costs = total_costs(self.student.features, queries.values[owner], rows)
        return np.asarray(expit(expected / self.noise) - _THRIFT * np.log(costs + small))


class _ScoredPlans:
    """Every plan that the model has scored for some queries. It scores none twice."""

    def __init__(self, search: Search, queries: Queries, moves: Moves) -> None:
        self._search, self._queries, self._moves = search, queries, moves
        own = search.scale.margins(queries.predictions, queries.wanted)
        self._losses = search.loss * np.maximum(-own, 0)
        self.plans: Ints = np.empty((0, moves.features.shape[1]), np.intp)
        self.owner: Ints = np.empty(0, np.intp)
        self.valid: Bools = np.empty(0, bool)
        self.margins = self.expected = self.merits = np.empty(0)

    def best(self) -> Ints:
        """Return the position of each query's best plan, or of its nearest miss."""
        misses = np.nan_to_num(self.margins + self.expected, nan=-1e3) - 1e3
        return best_of_each(np.where(self.valid, self.merits, misses), self.owner)

    def margins_of(self, plans: Ints, owner: Ints) -> Floats:
        """Return the model's margin for each plan."""
        known = len(self.owner)
        keys = np.column_stack([np.append(self.owner, owner), np.vstack([self.plans, plans])])
        groups = duplicate_groups(keys.astype(float))
        if len(new := first_of_each(groups)[known:] - known):
            self._score(plans[new], owner[new])
        return self.margins[groups[known:]]

    def personalised(self, asked: Ints, plans: Ints, need: Floats) -> Moves:
        """Correct the gains by trial changes of each feature, with the others as in `plans`."""
        moves = self._moves.take(asked)
        trials = moves.trials(plans, need)
        _, width, count = trials.shape
        tried = np.where(
            np.eye(width, dtype=bool)[:, None], trials[..., None], plans[:, None, None]
        )
        seen = self.margins_of(tried.reshape(-1, width), asked.repeat(width * count))
        seen = seen.reshape(trials.shape)
        errors = np.nan_to_num(seen - seen[:, :, :1] - moves.gains_of(trials))
        # A margin that was cut off may hide some of the gain.
        is_cut = (abs(seen[:, :, :1]) >= MAX_MARGIN) | (seen >= MAX_MARGIN)
        return moves.corrected(trials, np.where(is_cut, np.maximum(errors, 0), errors))

    def add_cheapest(self, moves: Moves, asked: Ints, low: Floats, high: Floats) -> None:
        """Score the cheapest plans for gains from `low` to `high`."""
        if not len(asked):
            return
        unit = np.maximum(high, 1e-9) / (_LEVELS - 1)
        # Rounding to the nearest unit would favour many small changes.
        units = (moves.gains / unit[:, None, None] + 0.2).astype(np.intp)
        plans = cheapest_plans(units, moves.costs, _LEVELS, moves.feasible_set.max_changes)
        row, level = np.nonzero(np.arange(_LEVELS) >= (low / unit)[:, None])
        self.margins_of(plans[row, level], asked[row])

    def _score(self, plans: Ints, owner: Ints) -> None:
        search, queries, rows = self._search, self._queries, self._moves.rows(plans, owner)
        after = queries.predict(rows)
        margins = search.scale.margins(after, queries.wanted[owner])
        expected = search.expected(rows, margins) - self._losses[owner]
        valid = queries.flips(after, owner) & queries.feasible_set.take(owner).holds(rows)
        self.plans, self.owner = np.vstack([self.plans, plans]), np.append(self.owner, owner)
        self.valid, self.margins = np.append(self.valid, valid), np.append(self.margins, margins)
        self.expected = np.append(self.expected, expected)
        self.merits = np.append(self.merits, search.merits(queries, rows, owner, expected))


def best_of_each(merits: Floats, owner: Ints) -> Ints:
    """Return the position of each query's highest merit, and the first on a tie."""
    # Rounded, because a model's last digits can depend on the batch.
    order = np.lexsort((-merits.round(4), owner))
    return np.asarray(order[ranks_within(owner[order]) == 0])
