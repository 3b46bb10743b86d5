"""The search that gradient methods share: projected Adam, checked against the real model.

The gradient may come from a surrogate, and a relaxed point is not yet a row. So points are rounded
and checked as they move, and one that only the surrogate accepts is pushed further. A query that
is still stuck, as on a tree's plateau, moves towards a synthetic row of the wanted class.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from counterleak.core.parallel import chunks
from counterleak.core.profile import LEAST_SCALE
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.few_changes import Moves, propose_within_limits
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers._search.sparsify import shorten, sparsify, try_single_change
from counterleak.explainers._search.surrogate import GradientSurrogate, sample_synthetic
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training, ranks_within

_RATE = 0.05
_STEPS = 60
# The lead in logits at which the prediction stops pulling, unless the model still disagrees.
_LEAD = 1.0
_CHECK_EVERY = 4
_CELLS = 2_000_000
_ANCHORS = 2_048
# A step is a share of a column's range, but an outlier must not make it huge.
_WIDEST_RANGE = 12.0
_MOST_SLOWING = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class State:
    """The queries that are still moving. Arrays have a query, a candidate and an input axis."""

    step: int
    # Their positions among the queries that started together.
    active: Ints
    points: Floats
    start: Floats
    # Whether each input is free to move.
    free: Bools
    # The gradient of the wanted class's lead, which is zero once that lead is enough.
    pull: Floats


# From a state to the gradient of the method's loss.
LossGradient = Callable[[State], Floats]


@dataclass(eq=False, repr=False)
class Descent(Explainer):
    """The base class of explainers that minimise a loss by gradient descent."""

    @abstractmethod
    def _loss_gradient(self, count: int) -> LossGradient:
        """Return the function that gives the loss's gradient, for a run of `count` queries."""

    def _sparsify(self, queries: Queries, rows: Floats, owner: Ints) -> Floats:
        """Sparsify valid rows, which come in the order of their queries."""
        return sparsify(self._surrogate, queries.take(owner), rows)

    @property
    def _least_steps(self) -> int:
        """The number of steps that a query takes even if it is already valid."""
        return 0

    def _learn(self, training: Training) -> None:
        self._surrogate = surrogate = GradientSurrogate.of(training)
        if self.keeps_to_common_values:
            surrogate.space.restrict(training.values)
        layout, count = surrogate.space.layout, len(surrogate.space.layout.numeric)
        anchors = surrogate.space.confine(
            sample_synthetic(training, surrogate.space, _ANCHORS, blend=True)
        )
        compiled, predictions = training.compiled, training.predict(anchors)
        self._anchors = NeighbourIndex(training.profile, compiled, anchors, predictions)
        self._moves = Moves.if_needed(compiled, surrogate.space.grid)
        sample = surrogate.space.fold(training.values[:: 1 + len(training.values) // 20_000])
        numbers = compiled.without_codes(sample)[:, layout.numeric]
        numbers = np.where(np.isnan(numbers).all(axis=0), 0.0, numbers)
        deviation = np.nanmedian(np.abs(numbers - np.nanmedian(numbers, axis=0)), axis=0)
        span = layout.profile.span[layout.numeric]
        # The cost of moving each input by 1. A changed category moves two slots, and costs 1.
        self._costs = np.full(layout.size, 0.5, np.float32)
        self._costs[:count] = layout.spread / np.where(deviation > LEAST_SCALE, deviation, span)
        self._rates = np.full(layout.size, _RATE, np.float32)
        self._rates[:count] *= np.minimum(span / layout.spread, _WIDEST_RANGE)
        if compiled.is_priced:
            self._costs[:count] = layout.spread / training.profile.span[layout.numeric]
            weights = compiled.relative_weights[layout.columns]
            self._costs *= weights
            # Adam takes steps of one size whatever the gradient, so dear inputs need slower ones.
            self._rates /= np.sqrt(np.maximum(weights / weights.min(), 1)).clip(max=_MOST_SLOWING)
        # All queries get the same perturbations, so that no answer depends on its batch.
        self._perturbations = training.rng.uniform(-4, 4, (self.per_query, layout.size)).astype(
            np.float32
        )
        self._perturbations[0] = 0.0

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        return propose_within_limits(self._search, queries, self._moves, self.per_query, shorten)

    def _search(self, queries: Queries) -> tuple[Floats, Ints]:
        k, found, owners = self.per_query, [], []
        for part in chunks(len(queries), _CELLS // (k * self._surrogate.space.layout.size)):
            some = queries.take(part)
            rows, valid = self._descend(some)
            rows, owner = rows[valid], np.flatnonzero(valid) // k
            if len(stuck := np.flatnonzero(np.bincount(owner, minlength=len(some)) < k)):
                more, whose = self._anchors.first_valid(some.take(stuck), _projected, k)
                rows, owner = np.vstack([rows, more]), np.append(owner, stuck[whose])
            order = np.argsort(owner, kind="stable")
            order = order[ranks_within(owner[order]) < k]
            if len(order):
                rows, owner = self._sparsify(some, rows[order], owner[order]), owner[order]
                if k == 1 and self._surrogate.distilled:
                    rows = try_single_change(self._surrogate, self._costs, some.take(owner), rows)
                found.append(rows)
                owners.append(part.start + owner)
        return np.vstack([queries.values[:0], *found]), np.concatenate([np.empty(0, int), *owners])

    def _descend(self, queries: Queries) -> tuple[Floats, Bools]:
        """Return `per_query` rows for each query in turn, and whether each is valid."""
        k, space = self.per_query, self._surrogate.space
        each = queries.take(np.arange(len(queries)).repeat(k))
        box = space.box(each.feasible_set, each.feasible_set.project(each.values))
        wanted, perturbations = (
            each.wanted,
            np.tile(self._perturbations * self._rates, (len(queries), 1)),
        )
        points = (box.start + perturbations).clip(box.low, box.high)
        best, valid = each.values.copy(), np.zeros(len(each), bool)
        lead_needed = np.full(len(each), _LEAD, np.float32)
        mean, square = np.zeros((2, *points.shape), np.float32)
        active, loss_gradient = np.arange(len(each)), self._loss_gradient(len(queries))
        for step in range(1, _STEPS + 1):
            lead, pull = self._surrogate.margins(points, wanted[active])
            pull *= (lead < lead_needed[active])[:, None]
            arrays: list[Any] = [points, box.start, box.high > box.low, pull]
            shaped = (array.reshape(-1, k, array.shape[1]) for array in arrays)
            gradient = loss_gradient(State(step, active[::k] // k, *shaped)).reshape(points.shape)
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            rates = self._rates * np.float32((1 - 0.999**step) ** 0.5 / (1 - 0.9**step))
            points -= rates * mean / (np.sqrt(square) + 1e-9)
            np.minimum(np.maximum(points, box.low, out=points), box.high, out=points)
            if step % _CHECK_EVERY and 2 < step < _STEPS:
                continue
            rows = each.feasible_set.take(active).project(space.rows(points, box))
            accepted = each.accepts(rows, active)
            best[active[accepted]], valid[active[accepted]] = rows[accepted], True
            ahead = ~accepted & (lead + 1 > lead_needed[active])
            lead_needed[active[ahead]] = lead[ahead] + 2
            finished = valid[active].reshape(-1, k).all(axis=1) & (step >= self._least_steps)
            if finished.any():
                kept = np.flatnonzero(~finished.repeat(k))
                active, box = active[kept], box.take(kept)
                points, mean, square = points[kept], mean[kept], square[kept]
                if not len(active):
                    break
        return best, valid


def _projected(queries: Queries, anchors: Floats) -> Floats:
    return queries.feasible_set.project(anchors)
