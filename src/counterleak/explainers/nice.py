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
from counterleak.explainers._search.few_changes import Moves, propose_within_limits
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.nets.autoencoder import Autoencoder
from counterleak.search.walk import Steps, walk


@dataclass(eq=False)
class Nice(Explainer):
    """Copy values from the nearest training row of a wanted class until the decision changes.

    Every changed value is a real person's, so this explainer reveals training data.

    Parameters
    ----------
    reward : {"sparsity", "proximity", "plausibility"}, default="sparsity"
        How the next value to copy is chosen: by the gain in probability, by that gain per
        distance moved, or by that gain times the fall in an autoencoder's error.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import Nice
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = Nice().fit(lambda rows: rows.income >= 50, X)
    >>> result = explainer.explain(pd.DataFrame({"income": [30]}))
    >>> bool(result.counterfactuals.income.iloc[0] >= 50)
    True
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
        compiled, values = training.compiled, training.values
        self._index = NeighbourIndex(
            training.profile, compiled, values, training.predictions, usable
        )
        self._moves = Moves.if_needed(compiled, lambda: values)
        if self.reward == "plausibility":
            self._autoencoder = Autoencoder(training.profile, training.values, training.rng)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        return propose_within_limits(self._from_neighbours, queries, self._moves)

    def _from_neighbours(self, queries: Queries) -> tuple[Floats, Ints]:
        neighbour, owner = self._index.nearest_unlike(queries, 1)
        asked, goals = queries.take(owner), self._index.values[neighbour]
        ends, ended = self._walk(asked, _allowed_part(asked, goals), self._index.classes[neighbour])
        if ended.all():
            return ends, owner
        stuck = owner[~ended]
        goals, whose = self._index.first_valid(queries.take(stuck), _allowed_part)
        later, _ = self._walk(queries.take(stuck[whose]), goals, queries.predict(goals).classes)
        return np.vstack([ends[ended], later]), np.append(owner[ended], stuck[whose])

    def _walk(self, queries: Queries, goals: Floats, wanted: Ints) -> tuple[Floats, Bools]:
        """Walk from each query towards its goal. Return the ends, and whether each is valid."""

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
            worth = gains[:, 0] * gains[:, 1] if self.reward == "plausibility" else gains
            if self.reward == "proximity":
                worth = worth / costs[walks, columns]
            if not compiled.is_priced:
                return worth
            # A high price makes a gain smaller, and a loss greater.
            return np.asarray(worth / compiled.relative_weights[columns] ** np.sign(worth))

        starts, everyone = queries.values, np.arange(len(queries))
        compiled = self._compiled
        leaders, restrictive = compiled.leaders, compiled.restrictive
        seen, done = queries.predictions, np.zeros(len(queries), bool)
        if restrictive:
            # A query outside its limits has to move anyway, and that alone may be enough.
            starts = queries.feasible_set.project(starts)
            seen = queries.predict(starts)
            done = queries.flips(seen, everyone) & allowed(starts, everyone)
            goals = np.where(done[:, None], starts, goals)
        before = merits(seen, everyone, lambda: starts)
        if self.reward == "proximity":
            costs = queries.profile.distances(compiled.without_codes(starts), goals)
            costs[:, leaders[leaders != np.arange(len(leaders))]] = 1.0
        may_stop = allowed if restrictive else None
        ends, ended = walk(starts, goals, before, judge, leaders, reward, may_stop)
        return ends, ended | done


def _allowed_part(queries: Queries, neighbours: Floats) -> Floats:
    """Return each neighbour with the query's value wherever the constraints forbid its own.

    A number beyond `max_relative` is a step in a useful direction, so it stops at that bound.
    """
    feasible_set = queries.feasible_set
    if feasible_set.compiled.restrictive:
        kept = feasible_set.permits(neighbours) | (feasible_set.compiled.max_relative >= 0)
        neighbours = np.where(kept, neighbours, queries.values)
    return feasible_set.project(neighbours)
