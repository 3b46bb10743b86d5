"""NICE: nearest instance counterfactual explanations (Brughmans, Leyman and Martens, 2023).

Find the nearest training row with the wanted outcome, and copy its values into the query, the most
rewarding first, until the decision changes. Every changed value is thus a real person's.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from counterleak.core.errors import unknown
from counterleak.core.service import Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.nets.autoencoder import Autoencoder
from counterleak.search.walk import Steps, walk


@dataclass(eq=False)
class Nice(Explainer):
    """`reward` is the gain in probability: per changed feature (`sparsity`), per distance moved
    (`proximity`), or times the fall in an autoencoder's error (`plausibility`).
    """

    name = "nice"

    reward: Literal["sparsity", "proximity", "plausibility"] = "sparsity"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.reward not in (rewards := ("sparsity", "proximity", "plausibility")):
            raise unknown("reward", self.reward, rewards)

    def _learn(self, training: Training) -> None:
        usable: Ints = np.arange(len(training.values))
        if training.labels is not None:
            usable = usable[training.predictions.classes == training.labels]
        self._pool = NeighbourIndex(training.profile, training.values, training.predictions, usable)
        if self.reward == "plausibility":
            self._autoencoder = Autoencoder(training.profile, training.values, training.rng)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        neighbour, owner = self._pool.nearest_unlike(queries, 1)
        asked, goals = queries.take(owner), self._pool.values[neighbour]
        ends, ended = self._walk(asked, _allowed_part(asked, goals), self._pool.classes[neighbour])
        if ended.all():
            return ends, owner
        stuck = owner[~ended]
        goals, whose = self._pool.first_valid(queries.take(stuck), _allowed_part)
        later, _ = self._walk(queries.take(stuck[whose]), goals, queries.predict(goals).classes)
        return np.vstack([ends[ended], later]), np.append(owner[ended], stuck[whose])

    def _walk(self, queries: Queries, goals: Floats, wanted: Ints) -> tuple[Floats, Bools]:
        def merits(seen: Predictions, walks: Ints, rows: Callable[[], Floats]) -> Floats:
            merit = seen.probabilities[np.arange(len(walks)), wanted[walks]]
            if self.reward != "plausibility":
                return merit
            return np.column_stack([merit, -self._autoencoder.errors(rows())])

        def judge(steps: Steps) -> tuple[Floats, Bools]:
            seen = queries.predict_steps(steps)
            flips = queries.flips(seen, steps.walks)
            return merits(seen, steps.walks, lambda: steps.candidates), flips

        def allowed(rows: Floats, walks: Ints) -> Bools:
            return queries.feasible_set.take(walks).holds(rows)

        def reward(gains: Floats, walks: Ints, columns: Ints) -> Floats:
            if self.reward == "proximity":
                return np.asarray(gains / costs[walks, columns])
            return gains[:, 0] * gains[:, 1] if self.reward == "plausibility" else gains

        starts, everyone = queries.values, np.arange(len(queries))
        units, restrictive = self._compiled.units, self._compiled.restrictive
        seen, done = queries.predictions, np.zeros(len(queries), bool)
        if restrictive:
            # A query outside its limits has to move anyway, and that alone may be enough.
            starts = queries.feasible_set.project(starts)
            seen = queries.predict(starts)
            done = queries.flips(seen, everyone) & allowed(starts, everyone)
            goals = np.where(done[:, None], starts, goals)
        before = merits(seen, everyone, lambda: starts)
        if self.reward == "proximity":
            costs = queries.profile.distances(starts, goals)
            costs[:, units[units != np.arange(len(units))]] = 1.0
        ends, ended = walk(
            starts, goals, before, judge, units, reward, allowed if restrictive else None
        )
        return ends, ended | done


def _allowed_part(queries: Queries, neighbours: Floats) -> Floats:
    """Each neighbour, with the query's own value wherever its value may not be copied."""
    feasible_set = queries.feasible_set
    if feasible_set.compiled.restrictive:
        neighbours = np.where(feasible_set.permits(neighbours), neighbours, queries.values)
    return feasible_set.project(neighbours)
