"""List the changes open to each query, with what each gains and costs, and apply plans of them.

A *plan* names one option of each shortlisted feature, or `STAY`.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._recourse.features import MAX_TARGETS
from counterleak.explainers._recourse.knapsack import STAY
from counterleak.explainers._recourse.student import Student

_SHORTLIST = 12
# The least gain, in logits, that is worth asking for.
_LEAST_GAIN = 0.02
_TRIALS = 3
# The weight of what trials show, and the least and most of its general gain that an option keeps.
_TRUST, _LEAST_FACTOR, _MOST_FACTOR = 0.8, 0.1, 3.0


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """The helpful options of each query's most promising features."""

    student: Student
    feasible_set: FeasibleSet
    # The queries, moved within their limits.
    starts: Floats
    # The position of each feature among the student's, with the shape (queries, features).
    features: Ints
    # These have the shape (queries, features, options). An option that is not open gains nothing
    # and costs infinity.
    options: Floats
    gains: Floats
    costs: Floats

    @classmethod
    def of(
        cls,
        student: Student,
        feasible_set: FeasibleSet,
        barred: Bools,
        need: Floats,
        extremes: bool,
    ) -> Self:
        """Shortlist the features, other than `barred` columns, that meet the `need` cheaply."""
        starts = feasible_set.project(feasible_set.queries)
        options = np.full((len(starts), len(student.features), MAX_TARGETS), np.nan)
        costs = options.copy()
        for f, feature in enumerate(student.features):
            some, j = feature.options(feasible_set, extremes), feature.columns[0]
            is_closed = barred[:, j, None] | (some > student.ceilings(f, starts, extremes)[:, None])
            options[:, f, : some.shape[1]] = np.where(is_closed, np.nan, some)
            costs[:, f] = feature.costs(starts, options[:, f])
        gains = student.gains(starts, options)
        helps = gains > _LEAST_GAIN
        gains, costs = np.where(helps, gains, 0), np.where(helps, costs, np.inf)
        merits = (np.minimum(gains, need[:, None, None]) / costs).max(axis=2)
        kept = np.argsort(-merits, axis=1, kind="stable")[:, :_SHORTLIST]
        index = np.arange(len(kept))[:, None], kept
        return cls(student, feasible_set, starts, kept, options[index], gains[index], costs[index])

    def take(self, rows: Ints) -> Self:
        return replace(
            self,
            feasible_set=self.feasible_set.take(rows),
            starts=self.starts[rows],
            features=self.features[rows],
            options=self.options[rows],
            gains=self.gains[rows],
            costs=self.costs[rows],
        )

    def gains_of(self, choices: Ints) -> Floats:
        """Return the gains of options with the shape (queries, features, any number)."""
        return np.where(choices == STAY, 0, np.take_along_axis(self.gains, choices, axis=2))

    def rows(self, plans: Ints, owner: Ints) -> Floats:
        """Apply each plan to its query."""
        rows = self.starts[owner]
        row, place = np.nonzero(plans != STAY)
        features = self.features[owner[row], place]
        options = self.options[owner[row], place, plans[row, place]]
        for f in np.unique(features).tolist():
            self.student.features[f].write(rows, row[features == f], options[features == f])
        return self.feasible_set.take(owner).project(rows)

    def trials(self, plans: Ints, need: Floats) -> Ints:
        """Choose a few options of each feature to try, with the plan's own, by rising gain."""
        most = np.minimum(self.gains.max(axis=2), 1.5 * need[:, None])
        trials = [np.full_like(plans, STAY), plans]
        for share in np.arange(1, _TRIALS + 1) / _TRIALS:
            enough = self.gains >= share * most[:, :, None]
            cheapest = np.where(enough, self.costs, np.inf).argmin(axis=2)
            trials.append(np.where(most > 0, cheapest, STAY))
        choices = np.dstack(trials)
        order = np.argsort(self.gains_of(choices), axis=2, kind="stable")
        return np.take_along_axis(choices, order, axis=2)

    def corrected(self, trials: Ints, errors: Floats) -> Self:
        """Correct all gains, by interpolating between the `errors` of those at the `trials`."""
        known = self.gains_of(trials)[..., None]
        gains = self.gains.copy()
        for turn in range(trials.shape[2] - 1):
            low, high = known[:, :, turn], known[:, :, turn + 1]
            passed = ((self.gains - low) / np.maximum(high - low, 1e-9)).clip(0, 1)
            gains += _TRUST * passed * (errors[:, :, turn + 1] - errors[:, :, turn])[..., None]
        return replace(
            self, gains=gains.clip(_LEAST_FACTOR * self.gains, _MOST_FACTOR * self.gains)
        )
