"""Compute interventional Shapley values of a tree ensemble exactly (Lundberg et al., 2020).

The trees are read over the estimator's own inputs. Inputs that come from the same features form
one player, so a feature that is scaled, imputed or one-hot encoded gets its exact value. A player
that is derived from several features, such as a ratio, hands its value on to them.
"""

import warnings
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import special

from counterleak.core.parallel import checkpoint, chunks
from counterleak.core.profile import Profile, same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.model import Model
from counterleak.models.structure.forms import LEAF, TreeEnsemble
from counterleak.models.structure.libraries import read_trees
from counterleak.models.structure.reading import last_step
from counterleak.models.structure.trees import vary_each_column

_ROWS_PER_CALL = 1_024
# An input that mixes more features, such as a principal component, is left to sampling.
_MOST_MIXED = 4
# The background rows in which a feature is varied, to find its inputs and its effect on them.
_PROBED_ROWS, _MIXING_ROWS = 32, 8
_TOLERANCE = 1e-4


class TreeShapley:
    """The contributions to a weighted sum of the trees' scores, against the rows `background`.

    `feature_of` has the position of each column's feature, which a one-hot group's columns share.
    """

    def __init__(
        self,
        trees: TreeEnsemble,
        inputs: Callable[[Profile, Floats], Floats],
        profile: Profile,
        background: Floats,
        feature_of: Ints,
        direction: Floats,
    ) -> None:
        self._trees, self._inputs, self._feature_of = trees, inputs, feature_of
        self._profile, self._background = profile, background
        self._own = inputs(profile, background)
        self._value = trees.value @ direction
        sources = _sources(partial(inputs, profile), profile, background, feature_of)
        sources[~np.isin(np.arange(len(sources)), trees.column)] = False
        # By player and feature, whether the player comes from it, and each input's player.
        self._players, self._player_of = np.unique(sources, axis=0, return_inverse=True)
        self._depth = _depth(trees)

    @classmethod
    def of(
        cls,
        model: Model,
        profile: Profile,
        background: Floats,
        feature_of: Ints,
        direction: Floats,
        dtypes: Sequence[Any],
    ) -> Self | None:
        """Return the method, or None unless the model is a tree ensemble that it can read.

        `dtypes` are those of the training rows, which the model takes without converting them.
        """
        if model.source is None:
            return None
        try:
            with warnings.catch_warnings(action="ignore"):
                estimator, table = last_step(model.source)
                trees, matrix = read_trees(estimator)
                inputs = partial(_inputs, table, matrix, dtypes)
                method = cls(trees, inputs, profile, background, feature_of, direction)
        except MemoryError:
            raise
        except Exception:
            # The estimator has no trees, or the user's steps refused a trial row.
            return None
        return method if method._suits(model) else None

    def _suits(self, model: Model) -> bool:
        from counterleak.explainers.reasons.tree_kernel import MOST_BITS

        if self._players.sum(axis=1).max() > _MOST_MIXED:
            return False
        if min(self._depth, len(self._players)) > MOST_BITS:
            return False
        truth = model.predict_encoded(self._profile, self._background).probabilities
        scores = self._trees.scores(self._own)
        if np.allclose(self._trees.link(scores), truth, rtol=0, atol=_TOLERANCE):
            return True
        # A calibration changes the probabilities, but keeps their order.
        ordered = truth[np.argsort(scores[:, 0]), 1]
        return scores.shape[1] == 1 and bool((np.diff(ordered) > -_TOLERANCE).all())

    def __call__(self, profile: Profile, values: Floats) -> Floats:
        """Return each feature's contribution, or NaN for a row that needs another method."""
        found = np.empty((len(values), self._players.shape[1]))
        for part in chunks(len(values), _ROWS_PER_CALL):
            checkpoint()
            try:
                with warnings.catch_warnings(action="ignore"):
                    inputs = self._inputs(profile, values[part])
                    found[part] = self._by_feature(profile, values[part], inputs)
            except (ValueError, ArithmeticError):
                # The user's steps refused a mix of values. Sampling leaves out just those mixes.
                if len(values[part]) == 1:
                    found[part] = np.nan
                else:
                    halves = np.array_split(values[part], 2)
                    found[part] = np.vstack([self(profile, half) for half in halves])
        return found

    def _by_feature(self, profile: Profile, values: Floats, inputs: Floats) -> Floats:
        by_player, sizes = self._by_player(inputs), self._players.sum(axis=1)
        found = np.zeros((len(values), self._players.shape[1]))
        found[:, self._players[sizes == 1].argmax(axis=1)] = by_player[:, sizes == 1]
        if len(self._derived):
            # A feature's share is how far it moves the input towards where the query has it.
            shifts = self._shifts(profile, values) - self._usual_shifts
            pulls = shifts * (self._ranks(inputs) - 0.5)[:, None]
            for player in np.flatnonzero(sizes > 1).tolist():
                own, features = self._player_of[self._derived] == player, self._players[player]
                pull = pulls[:, features[self._mixed]][..., own].sum(axis=2).clip(min=0) + 1e-12
                found[:, features] += by_player[:, [player]] * pull / pull.sum(1, keepdims=True)
        # No trial row moved these inputs, so it is not known which feature they come from.
        found[(np.abs(by_player[:, sizes == 0]) > 1e-12).any(axis=1)] = np.nan
        return found

    def _by_player(self, inputs: Floats) -> Floats:
        from counterleak.explainers.reasons.tree_kernel import MOST_BITS, add_trees

        trees, found = self._trees, np.zeros((len(inputs), len(self._players)))
        # Of the orders of a + b players, the share in which a given one of the a comes after the
        # rest of them and before all of the b. Only a > 0 is ever used.
        a, b = np.ogrid[: MOST_BITS + 1, : MOST_BITS + 1]
        add_trees(
            np.ascontiguousarray(np.vstack([self._own, inputs]).T),
            len(self._own),
            trees.roots,
            trees.left,
            trees.right,
            trees.column,
            trees.threshold,
            trees.missing_left,
            trees.category_set,
            trees.left_categories,
            self._value,
            self._player_of,
            special.beta(np.maximum(a, 1), b + 1),
            self._depth,
            found,
        )
        return found / len(self._own)

    @cached_property
    def _derived(self) -> Ints:
        """The inputs that come from several features."""
        return np.flatnonzero(self._players.sum(axis=1)[self._player_of] > 1)

    @cached_property
    def _mixed(self) -> Ints:
        """The features that those inputs come from."""
        return np.flatnonzero(self._players[self._player_of[self._derived]].any(axis=0))

    def _ranks(self, inputs: Floats) -> Floats:
        """Return where each derived input lies among those of the background, from 0 to 1."""
        ranks = [
            sum(usual.searchsorted(inputs[:, j], side) for side in ("left", "right"))
            for j, usual in zip(self._derived, np.sort(self._own.T[self._derived]), strict=True)
        ]
        return np.asarray(np.column_stack(ranks) / (2 * len(self._own)))

    def _shifts(self, profile: Profile, values: Floats) -> Floats:
        """Return, by row and mixed feature, the mean ranks of background rows given its value."""
        taken = self._feature_of == self._mixed[:, None, None]
        mixes = np.where(taken, values[:, None, None], self._background[:_MIXING_ROWS])
        ranks = self._ranks(self._inputs(profile, mixes.reshape(-1, values.shape[1])))
        return np.asarray(ranks.reshape(*mixes.shape[:3], -1).mean(axis=2))

    @cached_property
    def _usual_shifts(self) -> Floats:
        return np.asarray(self._shifts(self._profile, self._background).mean(axis=0))


def _inputs(
    table: Callable[[pd.DataFrame], Any],
    matrix: Callable[[Any], Floats],
    dtypes: Sequence[Any],
    profile: Profile,
    values: Floats,
) -> Floats:
    return matrix(table(profile.decode(values, dtypes)))


def _sources(
    inputs: Callable[[Floats], Floats], profile: Profile, background: Floats, feature_of: Ints
) -> Bools:
    """Return, by input and feature, whether trial rows show that the input depends on it."""
    rows = background[:_PROBED_ROWS]
    plain = inputs(rows)
    sources = np.zeros((plain.shape[1], feature_of.max() + 1), bool)
    for j, (cells, found) in enumerate(vary_each_column(inputs, profile)):
        # One row cannot show every dependence, because a ratio of zero ignores its denominator.
        trials = np.vstack([rows, rows])
        trials[:, j] = np.append(np.roll(rows[:, j], 1), np.resize(cells, len(rows)))
        moved = ~same(inputs(trials), np.vstack([plain, plain])).all(axis=0)
        sources[:, feature_of[j]] |= moved | ~same(found, found[0]).all(axis=0)
    return sources


def _depth(trees: TreeEnsemble) -> int:
    depth, nodes = 0, trees.roots
    while len(nodes := nodes[trees.column[nodes] != LEAF]):
        depth, nodes = depth + 1, np.append(trees.left[nodes], trees.right[nodes])
    return depth
