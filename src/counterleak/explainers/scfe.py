"""Wachter, Mittelstadt and Russell's counterfactuals (membership paper, equations 8 and 9).

Descend on the prediction's loss plus the distance in median absolute deviations, and raise the
prediction's weight until the decision changes. The cheapest features thus move first.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.descent import Descent, Slope, State
from counterleak.explainers._search.sparsify import tightened
from counterleak.explainers.batch import Queries

_GROWTH = 1.15


@dataclass(eq=False)
class Scfe(Descent):
    """One sparse counterfactual per query, just beyond the decision boundary."""

    name = "scfe"

    def _slope(self, count: int) -> Slope:
        weights = np.zeros((count, 1, 1), np.float32)

        def slope(state: State) -> Floats:
            if state.step == 1:
                # The least weight at which any feature is worth moving.
                best = (np.abs(state.pull) * state.free / self._costs).max(axis=2, keepdims=True)
                weights[:] = 1 / np.maximum(best, 1e-6)
            pull = weights[state.active] * np.float32(_GROWTH**state.step) * state.pull
            away = state.points - state.start
            # At the query's own value the distance has a kink, which holds against a weaker pull.
            held = np.minimum(np.maximum(pull, -self._costs), self._costs)
            return np.where(away == 0, held, self._costs * np.sign(away)) - pull

        return slope

    def _tidy(self, queries: Queries, rows: Floats, owner: Ints) -> Floats:
        return tightened(self._guide, queries.take(owner), rows)
