"""NICE: nearest instance counterfactual explanations (Brughmans, Leyman and Martens, 2023).

Find the nearest training row with the wanted outcome, and copy its values into the query, the most
rewarding first, until the decision changes. Every changed value is thus a real person's.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from counterleak.core.errors import unknown
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers.base import Batch, Explainer, is_wanted
from counterleak.explainers.pool import Pool
from counterleak.search.walk import walk


@dataclass(eq=False)
class Nice(Explainer):
    """`reward` is the gain in probability per changed feature, or per distance moved."""

    name = "nice"

    reward: Literal["sparsity", "proximity"] = "sparsity"

    def __post_init__(self) -> None:
        if self.reward not in (rewards := ("sparsity", "proximity")):
            raise unknown("reward", self.reward, rewards)

    def _learn(self, rows: Batch, labels: Ints | None) -> None:
        usable: Ints = np.arange(len(rows.values))
        if labels is not None:
            usable = usable[rows.predictions.classes == labels]
        self._pool = Pool(rows, usable)

    def _propose(self, queries: Batch) -> tuple[Floats, Ints]:
        neighbour, owner = self._pool.nearest_unlike(queries, 1)
        starts, goals = queries.values[owner], self._pool.values[neighbour]
        before, wanted = queries.predictions.classes[owner], self._pool.classes[neighbour]

        def judge(candidates: Floats, walks: Ints) -> tuple[Floats, Bools]:
            after = self._model.predict(queries.profile.decode(candidates))
            merit = after.probabilities[np.arange(len(walks)), wanted[walks]]
            return merit, is_wanted(self._model.schema, before[walks], after.classes)

        costs = queries.profile.gaps(starts, goals)
        if self.reward == "sparsity":
            costs[:] = 1.0
        merit = queries.predictions.probabilities[owner, wanted]
        return walk(starts, goals, merit, costs, judge), owner
