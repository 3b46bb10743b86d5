"""The functions that the adaptive student is a sum of, in groups that it can switch on and off.

Each numeric column has a trend and a staircase, for smooth models and for trees. Each categorical
one has its indicators. A last group of random ridges, across the columns that matter, takes up
their interactions.
"""

import numpy as np

from counterleak.core.encoding import Layout
from counterleak.core.types import Floats, Ints

# A trend is straight for about this many spreads, and then flattens.
_STRAIGHT = 10
_RIDGES = 192
_STEPS = 12
# Wide tables get fewer steps per column.
_ALL_STEPS = 300


class Basis:
    def __init__(
        self, layout: Layout, people: Floats, relevance: Floats, rng: np.random.Generator
    ) -> None:
        """Steps lie at the quantiles of `people`. `relevance` is per column, from 0 to 1."""
        self._layout = layout
        numbers = layout.features(people).numbers[:, : len(layout.numeric)]
        count = int(np.clip(_ALL_STEPS // max(numbers.shape[1], 1), 1, _STEPS))
        knots = np.array([_knots(cells, count) for cells in numbers.T]).reshape(-1, count + 1)
        self._stepped, step = np.nonzero(np.diff(knots) > 0)
        self._feet = knots[self._stepped, step]
        self._slopes = 1 / np.diff(knots)[self._stepped, step]
        self._heights = (2 / np.sqrt(np.bincount(self._stepped)[self._stepped])).astype(np.float32)

        # For each function but the ridges: its column. Inputs have a group, and steps another.
        self.columns: Ints = np.concatenate([layout.columns, layout.numeric[self._stepped]])
        width = len(relevance)
        own = self.columns + width * (np.arange(len(self.columns)) >= layout.size)
        self.groups: Ints = np.concatenate([own, np.full(_RIDGES, 2 * width), [2 * width + 1]])

        additive = self._additive(people)
        # A ridge sees a column's steps together, as its rank.
        directions = rng.standard_normal((layout.size, _RIDGES), np.float32)
        ranks = directions[self._stepped] * self._heights[:, None]
        directions = np.vstack([directions, ranks]) * (relevance[self.columns, None] + 0.05)
        along = additive @ directions.astype(np.float32)
        spread = along.std(axis=0) + 1e-6
        self._directions = (directions / spread).astype(np.float32)
        self._offsets = (rng.standard_normal(_RIDGES) - along.mean(axis=0) / spread).astype(
            np.float32
        )

    def __call__(self, values: Floats) -> Floats:
        additive = self._additive(values)
        ridges = (
            np.abs(additive @ self._directions + self._offsets) * (4 / len(self._offsets)) ** 0.5
        )
        return np.hstack([additive, ridges, np.full((len(values), 1), 3, np.float32)])

    def _additive(self, values: Floats) -> Floats:
        inputs = self._layout.dense(values)
        steps = np.clip((inputs[:, self._stepped] - self._feet) * self._slopes, 0, 1) - 0.5
        numeric = slice(len(self._layout.numeric))
        inputs[:, numeric] = _STRAIGHT * np.arcsinh(inputs[:, numeric] / _STRAIGHT)
        return np.hstack([inputs, steps * self._heights])


def _knots(cells: Floats, count: int) -> Floats:
    """Quantiles in which repeats count less, or a column of mostly 0 would get no steps."""
    values, repeats = np.unique(cells, return_counts=True)
    mass = np.cumsum(repeats**0.3)
    return np.asarray(values[np.searchsorted(mass, np.linspace(0.01, 0.99, count + 1) * mass[-1])])
