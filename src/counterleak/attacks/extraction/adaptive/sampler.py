"""Made-up people, as like the real ones as the outsider's knowledge allows.

A column starts as the least committed distribution with its centre and spread: a gamma if it is
never negative, else a normal. The values that counterfactuals change to are then mixed in.
"""

import numpy as np
from scipy import special

from counterleak.attacks.extraction.query_log import QueryLog
from counterleak.core.profile import Profile
from counterleak.core.types import Floats

_GRID = np.linspace(-4, 4, 129)
_ODDNESS = 0.5
# A guess at the share of empty cells, in a column that may have them.
_MISSING = 0.1
# The most cells of a column that take a value which some counterfactual showed.
_SEEN_CATEGORIES, _SEEN_NUMBERS = 0.5, 0.7
# The shares of a real row's cells that come from another real row, and that are made up.
_SWAPPED, _MADE_UP = 0.3, 0.25


class QuerySampler:
    def __init__(self, outline: Profile, rows: Floats) -> None:
        """`rows` are the real ones that the outsider holds, if any."""
        self._outline, self._rows = outline, rows
        self._numeric = np.flatnonzero(~outline.schema.categorical)
        centre, spread = outline.centre[self._numeric, None], outline.spread[self._numeric, None]
        skewed = (outline.low[self._numeric, None] >= 0) & (centre > 0)
        shape = np.where(skewed, (centre / spread) ** 2, 1.0)
        gamma = special.gammaincinv(shape, special.ndtr(_GRID)) * centre / shape
        # Each numeric column's value at each point of a grid of normal scores.
        self._quantiles = np.where(skewed, gamma, centre + spread * _GRID)

    def draw(self, count: int, seen: QueryLog | None, rng: np.random.Generator) -> Floats:
        people = self._from_outline(count, rng)
        if seen is not None and seen.is_counterfactual.any():
            self._mix_in(people, seen.take(seen.is_counterfactual), rng)
        if len(self._rows):
            own, other = self._rows[rng.integers(len(self._rows), size=(2, count))]
            real = np.where(rng.random(people.shape) < _SWAPPED, other, own)
            people = np.where(rng.random(people.shape) < _MADE_UP, people, real)
        whole = self._outline.schema.integer
        people[:, whole] = people[:, whole].round()
        return people

    def _from_outline(self, count: int, rng: np.random.Generator) -> Floats:
        people = np.empty((count, len(self._outline.centre)))
        # Real people are often unusual in several ways at once, or in none.
        oddness = rng.lognormal(-(_ODDNESS**2), _ODDNESS, count)
        for j, quantiles in zip(self._numeric.tolist(), self._quantiles, strict=True):
            people[:, j] = np.interp(oddness * rng.standard_normal(count), _GRID, quantiles)
        for j, levels in self._outline.levels.items():
            people[:, j] = rng.integers(len(levels), size=count) if len(levels) else np.nan
        people[self._outline.has_missing & (rng.random(people.shape) < _MISSING)] = np.nan
        return people

    def _mix_in(self, people: Floats, found: QueryLog, rng: np.random.Generator) -> None:
        strange = np.where(
            self._outline.schema.categorical, found.values < 0, np.isnan(found.values)
        )
        usable = found.changed & ~strange
        for j in np.flatnonzero(usable.any(axis=0)):
            cells = found.values[usable[:, j], j]
            share = _SEEN_CATEGORIES
            if j not in self._outline.levels:
                # Values far from the known centre can only be those of a few.
                far = np.mean((cells - self._outline.centre[j]) ** 2) / self._outline.spread[j] ** 2
                share = _SEEN_NUMBERS / max(far, 1)
            chosen = rng.random(len(people)) < share * len(cells) / (len(cells) + 3)
            people[chosen, j] = rng.choice(cells, chosen.sum())
