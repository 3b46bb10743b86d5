"""NICE's greedy walk: copy a neighbour's values one by one until the decision changes.

Brughmans, Leyman and Martens (2023). All walks advance together, with one model call per step.
"""

from collections.abc import Callable

import numpy as np

from counterleak.core.jobs import chunks
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints

# Given candidate rows and the walk that each belongs to: their merit, and whether they end it.
Judge = Callable[[Floats, Ints], tuple[Floats, Bools]]

_CELLS = 8_000_000


def walk(starts: Floats, goals: Floats, merit: Floats, costs: Floats, judge: Judge) -> Floats:
    """Where each walk stops, which is its goal at the latest.

    Each step copies the value with the highest gain in merit over its cost; the first column wins
    a tie. `merit` is that of the starts, and `costs` has the same shape as they have.
    """
    rows, merit = starts.copy(), merit.copy()
    for part in chunks(len(rows), _CELLS // rows.shape[1] ** 2):
        active = np.arange(part.start, part.stop)
        while (differs := ~same(rows[active], goals[active])).any():
            local, column = np.nonzero(differs)
            owner = active[local]
            candidates = rows[owner]
            candidates[np.arange(len(owner)), column] = goals[owner, column]
            reached, done = judge(candidates, owner)
            reward = np.nan_to_num((reached - merit[owner]) / costs[owner, column], nan=-np.inf)
            order = np.lexsort((-reward, local))
            best = order[np.flatnonzero(np.diff(local, prepend=-1))]
            rows[owner[best]], merit[owner[best]] = candidates[best], reached[best]
            active = owner[best][~done[best]]
    return rows
