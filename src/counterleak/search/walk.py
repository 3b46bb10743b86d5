"""NICE's greedy walk: copy a neighbour's values one by one until the decision changes.

Brughmans, Leyman and Martens (2023). All walks advance together, with one model call per step.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from counterleak.core.parallel import chunks
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints

_CELLS = 8_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Steps:
    """The steps open to some walks. Step s copies `column[s]` from a goal into row `row[s]`."""

    rows: Floats
    goals: Floats
    row: Ints
    column: Ints
    # For each step, its walk.
    walks: Ints
    # Columns with the same entry are copied together, under the column that the entry names.
    leaders: Ints

    @cached_property
    def followers(self) -> list[int]:
        """The columns that are copied together with another column, their leader."""
        return list(np.flatnonzero(self.leaders != np.arange(len(self.leaders))).tolist())

    @cached_property
    def candidates(self) -> Floats:
        """The row that each step leads to. It is built on demand, as it is slow on wide tables."""
        return self.taken(slice(None))

    def taken(self, steps: Ints | slice) -> Floats:
        """Return the rows that the selected steps lead to."""
        row, column = self.row[steps], self.column[steps]
        reached = self.rows.take(row, axis=0)
        reached[np.arange(len(row)), column] = self.goals[row, column]
        for j in self.followers:
            np.copyto(reached[:, j], self.goals[row, j], where=column == self.leaders[j])
        return reached


# Each step's merits, and whether it changes the decision as wanted.
Judge = Callable[[Steps], tuple[Floats, Bools]]
# Given the change in the merits, the walk and the column that was copied: the step's worth.
Reward = Callable[[Floats, Ints, Ints], Floats]
# Given rows and their walks: whether each may stop there.
Allowed = Callable[[Floats, Ints], Bools]


def walk(
    starts: Floats,
    goals: Floats,
    merits: Floats,
    judge: Judge,
    leaders: Ints,
    reward: Reward | None = None,
    allowed: Allowed | None = None,
) -> tuple[Floats, Bools]:
    """Walk from each start towards its goal. Return the ends, and whether `judge` accepted each.

    Each step copies the value with the highest reward, by default the gain in merit. The first
    column wins a tie. `merits` are the scores of the starts.
    """
    rows, merits, ended = starts.copy(), merits.copy(), np.zeros(len(starts), bool)
    left = ~same(starts, goals)
    for j in np.flatnonzero(leaders != np.arange(len(leaders))).tolist():
        left[:, leaders[j]] |= left[:, j]
        left[:, j] = False
    for part in chunks(len(rows), _CELLS // rows.shape[1] ** 2):
        active = np.arange(part.start, part.stop)
        while len(active := active[left[active].any(axis=1)]):
            row, column = np.nonzero(left[active])
            steps = Steps(rows[active], goals[active], row, column, active[row], leaders)
            reached, flips = judge(steps)
            gains = reached - merits[steps.walks]
            rewards = np.full((len(active), rows.shape[1]), -np.inf)
            worth = gains if reward is None else reward(gains, steps.walks, column)
            # A step that the model refuses is the last resort, but still comes before no step.
            rewards[row, column] = np.fmax(worth, -1e300, dtype=float)
            chosen = rewards.argmax(axis=1)
            best = np.flatnonzero(column == chosen[row])
            rows[active], merits[active], done = steps.taken(best), reached[best], flips[best]
            if allowed is not None and done.any():
                done = done & allowed(rows[active], active)
            left[active, chosen], ended[active] = False, done
            active = active[~done]
    return rows, ended
