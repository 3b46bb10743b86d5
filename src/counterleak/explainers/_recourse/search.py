"""Search for advice that is cheap and likely to survive retraining.

1. The student says what each round value of each feature gains in general.
2. One trial change of each feature shows how much of that holds for this person.
3. A knapsack gives the cheapest plan for each size of gain, and the model scores them all.
4. The best few are scored again on similar people, since retraining moves the boundary about as
   a small change of the person does (as in RobX; Dutta et al., 2022).
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import expit

from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._recourse.features import MAX_TARGETS, Amount
from counterleak.explainers._recourse.knapsack import STAY, cheapest_plans
from counterleak.explainers._recourse.scores import MAX_MARGIN, Scale
from counterleak.explainers._recourse.student import Student
from counterleak.explainers.batch import Queries, ranks_within

# What each changed feature costs besides its distance, as a share of its whole range.
_PRICE_OF_A_CHANGE = 0.06
_SHORTLIST = 12
_LEVELS = 32
_FINALISTS = 6
# In logits: the least gain that is worth asking for, and the margin that the plans reach up to.
_LEAST_GAIN, _AMPLE_MARGIN = 0.02, 3.0
# The chance of survival that is worth multiplying the cost by e.
_THRIFT = 0.1
_NOISE, _ROUGH, _W_MODEL = 0.2, 0.3, 0.4
_PRIOR = 0.5


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """The changes open to each query. Arrays have the shape (queries, features, options)."""

    # The position of each feature among the student's, with the shape (queries, features).
    features: Ints
    options: Floats
    gains: Floats
    # Infinite for an option that is barred, or that does not help.
    costs: Floats

    def shortlisted(self, need: Floats) -> Self:
        """Keep each query's features that give the most of the `need` for their cost."""
        merits = self.merits(need).max(axis=2)
        kept = np.argsort(-merits, axis=1, kind="stable")[:, :_SHORTLIST]
        index = np.arange(len(kept))[:, None], kept
        return type(self)(kept, self.options[index], self.gains[index], self.costs[index])

    def merits(self, need: Floats) -> Floats:
        return np.asarray(np.minimum(self.gains, need[:, None, None]) / self.costs)


@dataclass(frozen=True, eq=False, repr=False)
class Search:
    """The search for queries that all move from one class to another."""

    student: Student
    scale: Scale
    # For each similar person and each feature, how far its rank is shifted.
    shifts: Floats

    def best(self, queries: Queries, barred: Bools) -> tuple[Floats, Ints]:
        """Return the best answer of each query that has one, without its `barred` columns."""
        starts = queries.feasible_set.project(queries.values)
        margins = self.scale.margins(queries.predictions, queries.wanted)
        need = np.maximum(-margins, 0) + 1
        moves = self._moves(queries, starts, barred).shortlisted(need)
        moves = self._personalised(queries, starts, moves, margins, need)
        available = moves.gains.max(axis=2).sum(axis=1)
        reach = np.minimum(available, 1.3 * (need - 1) + _AMPLE_MARGIN)
        rows, owner = self._plans(queries, starts, moves, reach)
        after = queries.predict(rows) if len(rows) else queries.predictions.take(owner)
        margins = self.scale.margins(after, queries.wanted[owner])
        valid = queries.flips(after, owner)

        # Where the student promised too much, try larger changes, up to all that are open.
        short = available > reach
        short[owner[valid & (margins > 1)]] = False
        far, whose = self._plans(queries, starts, moves, np.where(short, available, 0))
        if len(far):
            after = queries.predict(far)
            rows, owner = np.vstack([rows, far]), np.append(owner, whose)
            margins = np.append(margins, self.scale.margins(after, queries.wanted[whose]))
            valid = np.append(valid, queries.flips(after, whose))
        return self.choose(queries, rows[valid], owner[valid], margins[valid])

    def choose(
        self, queries: Queries, rows: Floats, owner: Ints, margins: Floats
    ) -> tuple[Floats, Ints]:
        """Return the best of each query's valid rows, by its chance of survival and its cost."""
        if not len(rows):
            return rows, owner
        compiled, before = queries.feasible_set.compiled, queries.values[owner]
        fixed = _PRICE_OF_A_CHANGE * compiled.changes(before, rows) * compiled.weights
        penalties = _THRIFT * np.log((compiled.costs(before, rows) + fixed).sum(axis=1))
        # The finalists are the best rows for a range of guesses at how much retraining changes.
        noises = np.geomspace(0.1, 1.2, _FINALISTS)
        kept = np.unique([_best_of_each(expit(margins / n) - penalties, owner) for n in noises])
        rows, owner, margins = rows[kept], owner[kept], margins[kept]
        nearby = self._margins_nearby(queries, rows, owner, margins)
        expected = _W_MODEL * margins + (1 - _W_MODEL) * nearby.mean(axis=1)
        chances = expit(expected / (_NOISE + _ROUGH * nearby.std(axis=1)))
        best = _best_of_each(chances - penalties[kept], owner)
        return rows[best], owner[best]

    def _moves(self, queries: Queries, starts: Floats, barred: Bools) -> Moves:
        """List each feature's options, with what they gain in general and what they cost."""
        features, compiled = self.student.features, queries.feasible_set.compiled
        options = np.full((len(queries), len(features), MAX_TARGETS), np.nan)
        effects, costs = options.copy(), options.copy()
        for f, feature in enumerate(features):
            some, j = feature.options(queries.feasible_set), feature.columns[0]
            options[:, f, : some.shape[1]] = np.where(barred[:, j, None], np.nan, some)
            effects[:, f] = self.student.effects_of_options(f, options[:, f])
            costs[:, f] = (1 + _PRICE_OF_A_CHANGE) * compiled.weights[j]
            if isinstance(feature, Amount):
                sizes = np.abs(options[:, f] - feature.amounts(starts)[:, None])
                priced = sizes * compiled.prices[j] + _PRICE_OF_A_CHANGE * compiled.weights[j]
                np.copyto(costs[:, f], priced, where=~np.isnan(priced))
        gains = effects - self.student.effects(starts)[:, :, None]
        helps = gains > _LEAST_GAIN
        positions = np.tile(np.arange(len(features)), (len(queries), 1))
        return Moves(positions, options, np.where(helps, gains, 0), np.where(helps, costs, np.inf))

    def _personalised(
        self, queries: Queries, starts: Floats, moves: Moves, margins: Floats, need: Floats
    ) -> Moves:
        """Scale each feature's gains by how the model responds to one trial change of it."""
        trials = moves.merits(need).argmax(axis=2)
        expected = np.take_along_axis(moves.gains, trials[:, :, None], axis=2)[:, :, 0]
        owner, place = np.nonzero(expected)
        if not len(owner):
            return moves
        plans = np.where(place[:, None] == np.arange(trials.shape[1]), trials[owner], STAY)
        rows = self._rows(queries, starts, moves, plans, owner)
        after = self.scale.margins(queries.predict(rows), queries.wanted[owner])
        seen, expected = np.nan_to_num(after - margins[owner]), expected[owner, place]
        # A margin that was cut off, or that is past the boundary, may hide some of the gain.
        is_cut = (margins[owner] <= -MAX_MARGIN) | (after >= MAX_MARGIN)
        seen = np.where(is_cut, np.maximum(seen, expected), seen)
        factors = np.ones(trials.shape)
        factors[owner, place] = ((seen + _PRIOR * expected) / ((1 + _PRIOR) * expected)).clip(
            0.1, 2
        )
        return replace(moves, gains=moves.gains * factors[:, :, None])

    def _plans(
        self, queries: Queries, starts: Floats, moves: Moves, reach: Floats
    ) -> tuple[Floats, Ints]:
        """Return the distinct cheapest rows for gains from 0 to `reach`, within the constraints."""
        feasible_set, asked = queries.feasible_set, np.flatnonzero(reach > 0)
        units = np.rint(moves.gains[asked] * ((_LEVELS - 1) / reach[asked, None, None]))
        plans = np.full((len(queries), _LEVELS, moves.gains.shape[1]), STAY)
        plans[asked] = cheapest_plans(
            units.astype(np.intp), moves.costs[asked], _LEVELS, feasible_set.max_changes
        )
        is_new = (np.diff(plans, axis=1, prepend=STAY) != 0).any(axis=2) & (plans != STAY).any(
            axis=2
        )
        # A query outside its limits has to move anyway, and that alone may be enough.
        is_new[:, 0] = ~same(starts, queries.values).all(axis=1)
        owner = np.nonzero(is_new)[0]
        rows = self._rows(queries, starts, moves, plans[is_new], owner)
        allowed = feasible_set.take(owner).holds(rows)
        return rows[allowed], owner[allowed]

    def _rows(
        self, queries: Queries, starts: Floats, moves: Moves, plans: Ints, owner: Ints
    ) -> Floats:
        """Apply each plan, which names an option of each shortlisted feature, to its query."""
        rows = starts[owner]
        row, place = np.nonzero(plans != STAY)
        features = moves.features[owner[row], place]
        options = moves.options[owner[row], place, plans[row, place]]
        for f in np.unique(features).tolist():
            self.student.features[f].write(rows, row[features == f], options[features == f])
        return queries.feasible_set.take(owner).project(rows)

    def _margins_nearby(
        self, queries: Queries, rows: Floats, owner: Ints, margins: Floats
    ) -> Floats:
        """Return the margins of people like each row. One that the model refuses has the row's."""
        count = len(self.shifts)
        similar, shifts = rows.repeat(count, axis=0), np.tile(self.shifts, (len(rows), 1))
        for f, feature in enumerate(self.student.features):
            if isinstance(feature, Amount):
                similar[:, feature.columns[0]] = feature.shifted(similar, shifts[:, f])
        wanted = queries.wanted[owner].repeat(count, axis=0)
        nearby = self.scale.margins(queries.predict(similar), wanted).reshape(len(rows), count)
        return np.where(np.isnan(nearby), margins[:, None], nearby)


def _best_of_each(merits: Floats, owner: Ints) -> Ints:
    """Return the position of each query's row of highest merit, and the first on a tie."""
    order = np.lexsort((-merits.round(4), owner))
    return order[ranks_within(owner[order]) == 0]
