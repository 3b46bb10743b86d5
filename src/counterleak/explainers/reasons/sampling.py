"""Estimate Shapley values for any model, by sampling permutations (Strumbelj and Kononenko, 2014).

A walk turns a background row into the query one feature at a time, and credits each feature with
the change in score. Every query takes the same walks, so its estimate is the same in any batch.
"""

from collections.abc import Callable

import numpy as np

from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints

# Each pair of walks is a permutation and its reverse, from one background row.
_MOST_PAIRS = 8
# A table with many features gets fewer walks, so that a query costs about this many scored rows.
_ROWS_PER_QUERY = 320
_CELLS_PER_CALL = 2_000_000


class PermutationShapley:
    """The contributions to `score`, a function of encoded rows, against the rows `background`.

    `feature_of` has the position of each column's feature, which a one-hot group's columns share.
    """

    def __init__(
        self,
        score: Callable[[Profile, Floats], Floats],
        profile: Profile,
        background: Floats,
        feature_of: Ints,
        rng: np.random.Generator,
    ) -> None:
        self._score = score
        count = int(feature_of.max()) + 1
        pairs = int(np.clip(_ROWS_PER_QUERY // (2 * count), 1, _MOST_PAIRS))
        forward = rng.permuted(np.tile(np.arange(count), (pairs, 1)), axis=1)
        # By walk and feature, the step at which the feature takes the query's value.
        self._steps = np.vstack([forward, count - 1 - forward])
        self._starts = background[np.tile(np.arange(pairs) % len(background), 2)]
        # By walk, step and column, whether the row has the query's value. The ends are left out.
        self._taken = self._steps[:, None, feature_of] <= np.arange(count - 1)[:, None]
        self._start_scores = score(profile, self._starts)
        # The walks start from only a few rows. The background's own contributions average zero, so
        # their mean estimate is a control variate. It makes the estimate exact for an additive
        # model, and makes it add up to the shortfall from the whole background.
        self._offset: Floats = self._walked(profile, background).mean(axis=0)

    def __call__(self, profile: Profile, values: Floats) -> Floats:
        """Return the contribution of each feature for each encoded row."""
        return self._walked(profile, values) - self._offset

    def _walked(self, profile: Profile, values: Floats) -> Floats:
        walks, count = self._steps.shape
        found = np.empty((len(values), count))
        for part in chunks(len(values), max(_CELLS_PER_CALL // max(self._taken.size, 1), 1)):
            rows = values[part]
            between = np.where(self._taken, rows[:, None, None], self._starts[:, None])
            mixes = np.vstack([rows, between.reshape(-1, rows.shape[1])])
            scored = self._score(profile, mixes)
            scores = np.empty((len(rows), walks, count + 1))
            scores[..., 0], scores[..., -1] = self._start_scores, scored[: len(rows), None]
            scores[..., 1:-1] = scored[len(rows) :].reshape(len(rows), walks, count - 1)
            gains = np.take_along_axis(np.diff(scores), self._steps[None], axis=2)
            # A step to or from a row that the model refuses says nothing.
            found[part] = np.nansum(gains, axis=1) / np.isfinite(gains).sum(axis=1).clip(min=1)
        return found
