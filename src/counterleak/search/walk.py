"""NICE's greedy walk: copy a neighbour's values one by one until the decision changes.

Brughmans, Leyman and Martens (2023). All walks advance together, with one model call per step.
"""

from collections.abc import Callable

import numpy as np

from counterleak.core.jobs import chunks
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints

# Given candidate rows and the walk that each belongs to: their merits, and whether they end it.
Judge = Callable[[Floats, Ints], tuple[Floats, Bools]]
# Given the change in the merits, the walk and the column that was copied: the step's worth.
Reward = Callable[[Floats, Ints, Ints], Floats]

_CELLS = 8_000_000


def walk(
    starts: Floats, goals: Floats, merits: Floats, judge: Judge, reward: Reward, units: Ints
) -> tuple[Floats, Bools]:
    """Where each walk stops, which is its goal at the latest, and whether the judge ended it.

    Each step copies the value with the highest reward; the first column wins a tie. `merits` are
    those of the starts. Columns with the same entry in `units` are copied together, under the
    column that the entry names.
    """
    rows, merits, ended = starts.copy(), merits.copy(), np.zeros(len(starts), bool)
    left = ~same(starts, goals)
    followers = np.flatnonzero(units != np.arange(len(units))).tolist()
    for j in followers:
        left[:, units[j]] |= left[:, j]
        left[:, j] = False
    for part in chunks(len(rows), _CELLS // rows.shape[1] ** 2):
        active = np.arange(part.start, part.stop)
        while len(active := active[left[active].any(axis=1)]):
            local, column = np.nonzero(left[active])
            owner = active[local]
            candidates = rows.take(owner, axis=0)
            candidates[np.arange(len(owner)), column] = goals[owner, column]
            for j in followers:
                np.copyto(candidates[:, j], goals[owner, j], where=column == units[j])
            reached, done = judge(candidates, owner)
            rewards = np.full((len(active), rows.shape[1]), -np.inf)
            # A step that the model refuses is the last resort, but still comes before no step.
            rewards[local, column] = np.fmax(reward(reached - merits[owner], owner, column), -1e300)
            chosen = rewards.argmax(axis=1)
            best = np.flatnonzero(column == chosen[local])
            rows[active], merits[active], ended[active] = (
                candidates[best],
                reached[best],
                done[best],
            )
            left[active, chosen] = False
            active = active[~done[best]]
    return rows, ended
