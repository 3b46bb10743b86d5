"""Compute a linear model's Shapley values: each term less its mean in the background."""

from typing import Self

import numpy as np

from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints
from counterleak.models.model import Model
from counterleak.models.structure.forms import LinearModel
from counterleak.models.structure.reading import read_structure


class LinearShapley:
    """The contributions to a weighted sum of the model's scores, against the rows `background`.

    `feature_of` has the position of each column's feature, which a one-hot group's columns share.
    """

    def __init__(
        self, linear: LinearModel, background: Floats, feature_of: Ints, direction: Floats
    ) -> None:
        self._linear, self._feature_of, self._direction = linear, feature_of, direction
        self._usual = (linear.terms(background) @ direction).mean(axis=0)

    @classmethod
    def of(
        cls,
        model: Model,
        profile: Profile,
        background: Floats,
        feature_of: Ints,
        direction: Floats,
    ) -> Self | None:
        """Return the method, or None unless the model is linear in its columns."""
        linear = read_structure(model, profile, background)
        if not isinstance(linear, LinearModel):
            return None
        return cls(linear, background, feature_of, direction)

    def __call__(self, profile: Profile, values: Floats) -> Floats:
        """Return each feature's contribution, or NaN for a row with an unknown category."""
        by_column = self._linear.terms(values) @ self._direction - self._usual
        found = np.zeros((len(values), self._feature_of.max() + 1))
        np.add.at(found.T, self._feature_of, by_column.T)
        found[~self._linear.covers(values)] = np.nan
        return found
