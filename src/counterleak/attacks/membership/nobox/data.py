"""The three sets of rows that a no-box attack compares, and the searches that its scores share."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import standardised
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema, infer_kinds
from counterleak.core.types import Floats, Ints
from counterleak.search.neighbours import Neighbours

Norm = Literal[1, 2]

# Rarer categories of a column still count in distances, but have no direction in dense form.
_DENSE_CATEGORIES = 12
# The largest K that any score asks for, by norm.
_NEIGHBOURS = {1: 20, 2: 50}


class Near(NamedTuple):
    """The distances and positions of each target's neighbours, nearest first."""

    to_released: Floats
    released: Ints
    to_reference: Floats


class Dense(NamedTuple):
    targets: Floats
    released: Floats
    reference: Floats


@dataclass(frozen=True, eq=False, repr=False)
class NoBoxData:
    """The encoded targets, released rows and reference rows."""

    # Distances in each column are divided by this profile's span.
    profile: Profile
    targets: Floats
    released: Floats
    reference: Floats
    # For arrays, which are not standardised: the original length of a distance of 1.
    scale: float | None = None
    _searched: dict[Norm, Near] = field(default_factory=dict)

    @classmethod
    def of_frames(
        cls, schema: Schema, targets: pd.DataFrame, released: pd.DataFrame, reference: pd.DataFrame
    ) -> Self:
        """Measure numbers in standard deviations of the reference rows, and a category as 1."""
        profile = standardised(Profile.of(schema, reference).extended(released, targets))
        return cls(
            profile, profile.encode(targets), profile.encode(released), profile.encode(reference)
        )

    @classmethod
    def of_arrays(cls, targets: Floats, released: Floats, reference: Floats) -> Self:
        """Keep the arrays' own scale, as the published attacks do."""
        rows = pd.DataFrame(np.vstack([released, reference]))
        profile = Profile.of(Schema(tuple(rows.columns), infer_kinds(rows, {}), ()), rows)
        # The search resolves distances to a fixed precision, so they need a fine scale.
        scale = min(profile.spread[profile.high > profile.low].tolist(), default=1.0)
        profile = standardised(replace(profile, spread=np.full_like(profile.spread, scale)))
        return cls(profile, targets, released, reference, scale)

    def near(self, norm: Norm) -> Near:
        """Return the targets' neighbours. One search per norm serves every score."""
        if norm not in self._searched:
            released, reference = self._indexes
            self._searched[norm] = Near(
                *released.nearest(self.targets, _NEIGHBOURS[norm], norm),
                reference.nearest(self.targets, _NEIGHBOURS[1], norm)[0],
            )
        return self._searched[norm]

    @cached_property
    def _indexes(self) -> tuple[Neighbours, Neighbours]:
        return Neighbours(self.profile, self.released), Neighbours(self.profile, self.reference)

    @cached_property
    def dense(self) -> Dense:
        """The rows as numbers, with one-hot categories and a flag for each missing number."""
        values = np.vstack([self.targets, self.released, self.reference])
        numeric = ~self.profile.schema.categorical
        numbers = values[:, numeric] - self.profile.centre[numeric]
        missing = np.isnan(numbers)
        numbers[missing] = 0.0
        if self.scale is None:
            numbers /= self.profile.spread[numeric]
        one_hot = [
            values[:, [j]] == np.arange(min(len(levels), _DENSE_CATEGORIES))
            for j, levels in self.profile.levels.items()
        ]
        rows = np.hstack([numbers, missing[:, missing.any(axis=0)], *one_hot])
        return Dense(*np.split(rows, np.cumsum([len(self.targets), len(self.released)])))
