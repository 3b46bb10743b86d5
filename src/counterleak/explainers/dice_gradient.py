"""DiCE's gradient method (Mothilal, Sharma and Tan, 2020; membership paper, equation 7).

`k` candidates per query descend together on a hinge loss, their distance from the query, and minus
the determinant of their similarities, which drives them apart.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.types import Floats
from counterleak.explainers.batch import Queries
from counterleak.explainers.descent import Descent, Slope, State
from counterleak.explainers.settings import check_count, check_weight
from counterleak.explainers.tidying import shorten

MAX_K = 20
_ONE_HOT_WEIGHT = 0.1
# With several candidates, larger changes are what sets them apart, and they stay.
_SMALL_GAP = 0.1


@dataclass(eq=False)
class DiceGradient(Descent):
    """
    Args:
        k: The number of distinct counterfactuals per query.
        proximity: The weight of staying near the query.
        diversity: The weight of differing from each other.
    """

    name = "dice-gradient"

    k: int = 1
    proximity: float = 0.5
    diversity: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k, MAX_K)
        check_weight("proximity", self.proximity)
        check_weight("diversity", self.diversity)

    @property
    def _least_steps(self) -> int:
        return 12 if self.k == 1 else 40

    def _slope(self, count: int) -> Slope:
        space = self._guide.space
        first, width = space.layout.first_slot, len(space.layout.profile.low)
        nearness = self._costs * np.float32(self.proximity / (width * self.k))

        def slope(state: State) -> Floats:
            gradient = nearness * np.sign(state.points - state.start) - state.pull / self.k
            slots = state.points[:, :, first:]
            excess = space.block_sums(slots.reshape(len(slots) * self.k, -1)) - 1
            gradient[:, :, first:] += 2 * _ONE_HOT_WEIGHT * excess.reshape(slots.shape)
            if self.k > 1:
                gradient -= self.diversity * _spread(state.points, self._costs)
            return np.asarray(gradient)

        return slope

    def _tidy(self, queries: Queries, rows: Floats) -> Floats:
        if self.k > 1:
            return self._undo(queries, rows, _SMALL_GAP)
        return shorten(queries, self._undo(queries, rows))


def _spread(points: Floats, costs: Floats) -> Floats:
    """The gradient of det(K), where K is 1 / (1 + distance) between a query's candidates."""
    k = points.shape[1]
    distances = np.stack([np.abs(points - points[:, [j]]) @ costs for j in range(k)], axis=2)
    similar = 1 / (1 + distances.astype(float))
    # Equal candidates would make K singular.
    kernel = similar + 1e-4 * np.eye(k)
    weights = -2 * np.linalg.det(kernel)[:, None, None] * np.linalg.inv(kernel) * similar**2
    weights = weights.astype(np.float32)
    return costs * sum(weights[:, :, [j]] * np.sign(points - points[:, [j]]) for j in range(k))
