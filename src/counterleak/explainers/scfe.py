"""Wachter, Mittelstadt and Russell's counterfactuals (membership paper, equations 8 and 9).

Descend on the prediction's loss plus the distance in median absolute deviations, and raise the
prediction's weight until the decision changes. The cheapest features thus move first.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.types import Floats
from counterleak.explainers._search.descent import Descent, LossGradient, State

_GROWTH = 1.15


@dataclass(eq=False)
class Scfe(Descent):
    """Find one sparse counterfactual per query, just beyond the decision boundary.

    For a model without gradients, the search follows a surrogate network.

    Examples
    --------
    >>> from counterleak.explainers import Scfe
    >>> Scfe(increase_only=["age"]).spec
    'scfe'
    """

    name = "scfe"

    def _loss_gradient(self, count: int) -> LossGradient:
        weights = np.zeros((count, 1, 1), np.float32)

        def loss_gradient(state: State) -> Floats:
            if state.step == 1:
                # The least weight at which any feature is worth moving.
                best = (np.abs(state.pull) * state.free / self._costs).max(axis=2, keepdims=True)
                weights[:] = 1 / np.maximum(best, 1e-6)
            pull = weights[state.active] * np.float32(_GROWTH**state.step) * state.pull
            away = state.points - state.start
            # At the query's own value the distance has a kink, which holds against a weaker pull.
            held = np.minimum(np.maximum(pull, -self._costs), self._costs)
            return np.where(away == 0, held, self._costs * np.sign(away)) - pull

        return loss_gradient
