"""What the probe learns before it searches: the known records, and the effect of each move.

A move sets one feature to one value. The average effects of all moves form an additive surrogate of
the model, which guides the search for points across the boundary.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import standardised
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.service import REFUSED, Service
from counterleak.core.thresholds import boundaries, leads
from counterleak.core.types import Bools, Floats, Ints
from counterleak.search.neighbours import Neighbours


class KnownRecords:
    """The targets, followed by the reference rows, with the service's predictions for them."""

    def __init__(self, outsider: Outsider, targets: People) -> None:
        rows = targets.joined(outsider.reference).rows
        self.profile, self.values = Profile.with_values(outsider.schema, rows)
        self.standardised = standardised(self.profile)
        predictions = outsider.service.predict(rows)
        self.classes = predictions.classes
        scored = self.classes != REFUSED
        self._boundaries = boundaries(predictions)
        self.margins = self.margins_of(predictions.probabilities)

        # Only rows outside the favourable class are explained, so only rows in it can be an answer.
        favourable = outsider.schema.favourable
        answerable = scored if favourable is None else self.classes == favourable
        self.exposed: Ints = np.flatnonzero(answerable[: len(targets)])
        # Explainers such as NICE pass over training rows that the model gets wrong.
        self.mislabelled = np.zeros(len(rows), bool)
        if targets.labels is not None:
            self.mislabelled[: len(targets)] = targets.labels != self.classes[: len(targets)]

        # For each cell, minus the log of its value's frequency among rows of the same class.
        alike = pd.DataFrame(self.values).assign(decided=self.classes)
        size = alike.groupby("decided").transform("size").to_numpy()
        counts = [
            alike.groupby(["decided", j], dropna=False).transform("size").to_numpy()
            for j in range(rows.shape[1])
        ]
        self.surprisal: Floats = np.log((size[:, None] + 1) / np.column_stack(counts))

    def margins_of(self, probabilities: Floats) -> Floats:
        """Return each row's margin for each class in log-odds, positive within the class."""
        return np.asarray(leads(probabilities) - self._boundaries)

    def is_out_of_range(self, values: Floats, column: Ints | slice = slice(None)) -> Bools:
        """Return whether each value lies outside the range of the known records."""
        return np.asarray(
            (values < self.profile.low[column]) | (values > self.profile.high[column])
        )

    def nearest(self, points: Floats, decided: int, k: int) -> tuple[Floats, Ints]:
        """Return the distances and positions of the `k` nearest records of the class `decided`."""
        among = np.flatnonzero(self.classes == decided)
        distances, found = Neighbours(self.profile, self.values[among]).nearest(points, k)
        return distances, among[found]


_QUANTILES = np.array([0, 0.01, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.95, 0.99, 1])
# Values this many ranges outside the data let a weak feature change a smooth model's decision.
_REACH = 30
_TAIL = np.array([1, 3, 9, 27])
_MAX_CATEGORIES = 40
_MAX_FEATURES = 32
_CALLS_PER_TARGET = 8
_LEAST_BASES, _MOST_BASES = 4, 64
# The bandwidth of the kernel that estimates the density of records around a value.
BANDWIDTH = 0.15
_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """Move m sets `column[m]` to `value[m]`. `gain` and `cost` are per exposed target and move."""

    column: Ints
    value: Floats
    is_out_of_range: Bools
    # The expected fall in the target's margin.
    gain: Floats
    # The distance moved, plus the rise in log density. A move into an empty region is cheap,
    # because it takes the point just as far from all other records as from the target.
    cost: Floats


def most_move_calls(targets: int, features: int) -> int:
    """Return an upper bound on the number of calls that `measure_moves` makes."""
    return max(_CALLS_PER_TARGET * targets, _LEAST_BASES * _MAX_CATEGORIES * features)


def measure_moves(service: Service, known: KnownRecords, rng: np.random.Generator) -> Moves:
    """Try a grid of values in each feature, and keep the moves of the most influential features."""
    grids = [_grid(known, j) for j in range(known.values.shape[1])]
    column = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    value = np.concatenate(grids)
    support = _support(service, known, column, value, rng)

    accepted = np.isfinite(support).all(axis=1)
    effect = {
        j: np.ptp(support[accepted & (column == j)], axis=0).max()
        for j in np.unique(column[accepted])
    }
    kept = accepted & np.isin(column, sorted(effect, key=lambda j: -effect[j])[:_MAX_FEATURES])
    column, value, support = column[kept], value[kept], support[kept]

    gain, cost = np.zeros((2, len(known.exposed), len(column)), np.float32)
    for decided in np.unique(known.classes[known.exposed]):
        rows = np.flatnonzero(known.classes[known.exposed] == decided)
        for j in np.unique(column):
            tried = np.flatnonzero(column == j)
            alike = known.values[known.classes == decided, j]
            nearness = np.exp(-known.profile.distances(alike[:, None], value[tried], j) / BANDWIDTH)
            density = BANDWIDTH * np.log(nearness.mean(axis=0) + 1e-300)

            own = known.values[known.exposed[rows], j]
            is_known = np.isin(own, value[tried]) if j in known.profile.levels else ~np.isnan(own)
            curve = support[tried, decided]
            own_support = np.where(is_known, np.interp(own, value[tried], curve), np.median(curve))
            own_density = np.where(is_known, np.interp(own, value[tried], density), density.min())
            block = np.ix_(rows, tried)
            gain[block] = own_support[:, None] - curve
            moved = known.profile.distances(own[:, None], value[tried], j)
            cost[block] = moved + density - own_density[:, None]
    return Moves(column, value, known.is_out_of_range(value, column), gain, np.maximum(cost, 0))


def _support(
    service: Service, known: KnownRecords, column: Ints, value: Floats, rng: np.random.Generator
) -> Floats:
    """Return the mean margin after each move, for each class, over a class-balanced sample."""
    scored = np.flatnonzero(known.classes != REFUSED)
    weight = 1 / np.bincount(known.classes[scored])[known.classes[scored]]
    affordable = _CALLS_PER_TARGET * len(known.exposed) // max(len(column), 1)
    count = int(np.clip(affordable, _LEAST_BASES, _MOST_BASES))
    bases = rng.choice(scored, count, p=weight / weight.sum())
    margins = np.empty((count, len(column), known.margins.shape[1]))
    for part in chunks(len(column), _CELLS // (count * known.values.shape[1])):
        size = part.stop - part.start
        trial = known.values[bases, None].repeat(size, axis=1)
        trial[:, np.arange(size), column[part]] = value[part]
        seen = service.predict(known.profile.decode(trial.reshape(count * size, -1)))
        margins[:, part] = known.margins_of(seen.probabilities).reshape(count, size, -1)
    return np.asarray(margins.mean(axis=0))


def _grid(known: KnownRecords, j: int) -> Floats:
    """Return the values to try in column `j`."""
    if j in known.profile.levels:
        return np.arange(min(len(known.profile.levels[j]), _MAX_CATEGORIES), dtype=float)
    cells = known.values[~np.isnan(known.values[:, j]), j]
    if not len(cells):
        return np.empty(0)
    by_row = np.quantile(cells, _QUANTILES, method="nearest")
    # Quantiles of the distinct values reach into the tail of a column that is mostly one value.
    by_value = np.quantile(np.unique(cells), _QUANTILES[3:-3], method="nearest")
    reach = _REACH * np.ptp(cells)
    beyond = np.array([cells.min() - reach, cells.max() + reach])
    # A long tail is nearly empty, so a move into it is cheap, but no quantile falls there.
    tail = by_row[-2] + (by_row[-2] - by_row[1]) * _TAIL
    tail = tail[tail < 2 * cells.max()]
    return np.asarray(np.unique(np.concatenate([by_row, by_value, tail, beyond])))
