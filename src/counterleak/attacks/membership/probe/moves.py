"""A stand-in for the model: what setting one feature to one value does, on average, and costs."""

from dataclasses import dataclass

import numpy as np

from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.core.parallel import chunks
from counterleak.core.service import REFUSED, Service
from counterleak.core.types import Bools, Floats, Ints

_QUANTILES = np.array([0, 0.01, 0.05, 0.12, 0.22, 0.35, 0.5, 0.65, 0.78, 0.88, 0.95, 0.99, 1])
# Values this many ranges outside the data let a weak feature change a smooth model's decision.
_REACH = 30
_TAIL = np.array([1, 3, 9, 27])
_MAX_CATEGORIES = 40
_MAX_FEATURES = 32
_CALLS_PER_TARGET = 8
_LEAST_BASES, _MOST_BASES = 4, 64
# The distance within which other rows count as crowding a value.
BANDWIDTH = 0.15
_CELLS = 4_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Moves:
    """Move m sets `column[m]` to `value[m]`. `gain` and `cost` are per exposed target and move."""

    column: Ints
    value: Floats
    is_outside: Bools
    # The expected fall in the target's margin.
    gain: Floats
    # The distance moved, plus the rise in crowding: a move to where no one else lives is cheap,
    # because it takes the point just as far from every rival as from the target.
    cost: Floats


def most_move_calls(targets: int, features: int) -> int:
    return max(_CALLS_PER_TARGET * targets, _LEAST_BASES * _MAX_CATEGORIES * features)


def measure_moves(service: Service, known_records: KnownRecords, rng: np.random.Generator) -> Moves:
    grids = [_grid(known_records, j) for j in range(known_records.values.shape[1])]
    column = np.repeat(np.arange(len(grids)), [len(grid) for grid in grids])
    value = np.concatenate(grids)
    support = _support(service, known_records, column, value, rng)

    accepted = np.isfinite(support).all(axis=1)
    sway = {
        j: np.ptp(support[accepted & (column == j)], axis=0).max()
        for j in np.unique(column[accepted])
    }
    kept = accepted & np.isin(column, sorted(sway, key=lambda j: -sway[j])[:_MAX_FEATURES])
    column, value, support = column[kept], value[kept], support[kept]

    gain, cost = np.zeros((2, len(known_records.exposed), len(column)), np.float32)
    for decided in np.unique(known_records.classes[known_records.exposed]):
        rows = np.flatnonzero(known_records.classes[known_records.exposed] == decided)
        for j in np.unique(column):
            tried = np.flatnonzero(column == j)
            alike = known_records.values[known_records.classes == decided, j]
            nearness = np.exp(
                -known_records.profile.distances(alike[:, None], value[tried], j) / BANDWIDTH
            )
            crowding = BANDWIDTH * np.log(nearness.mean(axis=0) + 1e-300)

            own = known_records.values[known_records.exposed[rows], j]
            known = (
                np.isin(own, value[tried]) if j in known_records.profile.levels else ~np.isnan(own)
            )
            curve = support[tried, decided]
            own_support = np.where(known, np.interp(own, value[tried], curve), np.median(curve))
            own_crowding = np.where(known, np.interp(own, value[tried], crowding), crowding.min())
            block = np.ix_(rows, tried)
            gain[block] = own_support[:, None] - curve
            moved = known_records.profile.distances(own[:, None], value[tried], j)
            cost[block] = moved + crowding - own_crowding[:, None]
    return Moves(column, value, known_records.is_outside(value, column), gain, np.maximum(cost, 0))


def _support(
    service: Service,
    known_records: KnownRecords,
    column: Ints,
    value: Floats,
    rng: np.random.Generator,
) -> Floats:
    """Per move and class: the mean margin, after the move, of a few rows from every class."""
    scored = np.flatnonzero(known_records.classes != REFUSED)
    weight = 1 / np.bincount(known_records.classes[scored])[known_records.classes[scored]]
    affordable = _CALLS_PER_TARGET * len(known_records.exposed) // max(len(column), 1)
    count = int(np.clip(affordable, _LEAST_BASES, _MOST_BASES))
    bases = rng.choice(scored, count, p=weight / weight.sum())
    margins = np.empty((count, len(column), known_records.margins.shape[1]))
    for part in chunks(len(column), _CELLS // (count * known_records.values.shape[1])):
        size = part.stop - part.start
        trial = known_records.values[bases, None].repeat(size, axis=1)
        trial[:, np.arange(size), column[part]] = value[part]
        seen = service.predict(known_records.profile.decode(trial.reshape(count * size, -1)))
        margins[:, part] = known_records.margins_of(seen.probabilities).reshape(count, size, -1)
    return np.asarray(margins.mean(axis=0))


def _grid(known_records: KnownRecords, j: int) -> Floats:
    if j in known_records.profile.levels:
        return np.arange(min(len(known_records.profile.levels[j]), _MAX_CATEGORIES), dtype=float)
    cells = known_records.values[~np.isnan(known_records.values[:, j]), j]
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
