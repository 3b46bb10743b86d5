"""DiCE's gradient method (Mothilal, Sharma and Tan, 2020; membership paper, equation 7).

`k` candidates per query descend together on a hinge loss, their distance from the query, and minus
the determinant of their similarities, which drives them apart.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.profile import same
from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.descent import Descent, LossGradient, State
from counterleak.explainers._search.sparsify import sparsify
from counterleak.explainers.batch import Queries, ranks_within
from counterleak.explainers.settings import check_count, check_weight

MAX_K = 20
_ONE_HOT_WEIGHT = 0.1
# Larger changes may be what sets a candidate apart from the others.
_SMALL_DISTANCE = 0.25


@dataclass(eq=False)
class DiceGradient(Descent):
    """Find diverse counterfactuals by gradient descent, as DiCE does.

    For a model without gradients, the search follows a surrogate network.

    Parameters
    ----------
    k : int, default=1
        The number of distinct counterfactuals per query, up to 20.
    proximity : float, default=0.5
        The weight in the loss of staying near the query.
    diversity : float, default=1.0
        The weight in the loss of the counterfactuals differing from each other.

    Examples
    --------
    >>> from counterleak.explainers import DiceGradient
    >>> DiceGradient(k=3, frozen=["age"]).spec
    'dice-gradient:k=3'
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

    @property
    def _proximity_costs(self) -> Floats:
        """The loss for moving each input of one candidate by 1."""
        return self._costs * np.float32(self.proximity / (len(self._compiled.leaders) * self.k))

    def _loss_gradient(self, count: int) -> LossGradient:
        space, nearness = self._surrogate.space, self._proximity_costs
        first = space.layout.first_slot

        def loss_gradient(state: State) -> Floats:
            gradient = nearness * np.sign(state.points - state.start) - state.pull / self.k
            slots = state.points[:, :, first:]
            excess = space.block_sums(slots.reshape(len(slots) * self.k, -1)) - 1
            gradient[:, :, first:] += 2 * _ONE_HOT_WEIGHT * excess.reshape(slots.shape)
            if self.k > 1:
                gradient -= self.diversity * _spread(state.points, self._costs)
            return np.asarray(gradient)

        return loss_gradient

    def _sparsify(self, queries: Queries, rows: Floats, owner: Ints) -> Floats:
        """Sparsify each candidate in the way that has the least loss, to keep them diverse."""
        if self.k == 1:
            return super()._sparsify(queries, rows, owner)
        space, ranks, rows = self._surrogate.space, ranks_within(owner), rows.copy()
        for rank in range(ranks.max() + 1):
            here = np.flatnonzero(ranks == rank)
            some, earlier = queries.take(owner[here]), [rows[here - n - 1] for n in range(rank)]
            forms = [sparsify(self._surrogate, some, rows[here])]
            if earlier:
                used = np.any([~same(each, some.values) for each in earlier], axis=0)
                forms.append(sparsify(self._surrogate, some, rows[here], undo_first=used))
                forms.append(sparsify(self._surrogate, some, rows[here], largest=_SMALL_DISTANCE))
            start, fixed = space.points(some.values), [space.points(each) for each in earlier]
            losses = []
            for form in forms:
                points = np.stack([*fixed, space.points(form)], axis=1)
                loss = np.abs(points[:, -1] - start) @ self._proximity_costs
                loss = loss - self.diversity * np.linalg.det(_similarities(points, self._costs))
                repeats = np.any([same(form, each).all(axis=1) for each in earlier], axis=0)
                losses.append(np.where(repeats, np.inf, loss))
            # If every form repeats an earlier candidate, the row stays as it is.
            chosen = np.argmin([*losses, np.full(len(here), 1e30)], axis=0)
            rows[here] = np.stack([*forms, rows[here]])[chosen, np.arange(len(here))]
        return rows


def _similarities(points: Floats, costs: Floats) -> Floats:
    """Return each query's matrix K of 1 / (1 + distance) between its candidates."""
    distances = [np.abs(points - points[:, [j]]) @ costs for j in range(points.shape[1])]
    # Equal candidates would make it singular.
    ridge = 1e-4 * np.eye(len(distances))
    return np.asarray(1 / (1 + np.stack(distances, axis=2).astype(float)) + ridge)


def _spread(points: Floats, costs: Floats) -> Floats:
    """Return the gradient of det(K), the diversity term."""
    similar = _similarities(points, costs)
    weights = -2 * np.linalg.det(similar)[:, None, None] * np.linalg.inv(similar) * similar**2
    pushes = (
        weights[:, :, [j]].astype(np.float32) * np.sign(points - points[:, [j]])
        for j in range(points.shape[1])
    )
    return np.asarray(costs * sum(pushes))
