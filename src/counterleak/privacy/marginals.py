"""Learn one column under differential privacy: its precision, its bounds or categories, its shares.

Numbers start on a fixed grid of powers of two, which needs no bounds. The bins that stand clear of
the noise are kept, and split where they hold many rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import ndimage

from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.core.types import Bools, Floats, Ints
from counterleak.privacy.budget import Budget
from counterleak.privacy.table import Marginal

_POWERS = 2.0 ** np.arange(-30, 71)
_GRID = np.concatenate([-_POWERS[::-1], [0], _POWERS])
# In standard deviations of the noise. An empty bin passes the first about once in a million.
_CLEAR, _CLEAR_WITHIN_BOUNDS, _PLAUSIBLE = 4.8, 2.0, 1.5
_MOST_BINS = 40
# An exponential tail has 95% of its mass within this many times its mean length.
_TAIL_LENGTHS = 3
_DECIMALS = (0, 1, 2, 3)
_MISSING = "missing"
_HIDDEN = Marginal(shares=(1.0,), hidden=True)


@dataclass(frozen=True)
class Allowance:
    """What one column may spend, as shares of the budget, and the noisy number of rows."""

    precision: float
    bounds: float
    # One for each time that the bins are split.
    splits: tuple[float, ...]
    delta: float
    rows: float

    @property
    def whole(self) -> float:
        return self.precision + self.bounds + sum(self.splits)


class TooFewRowsError(InputError):
    """The noise hides every column. This depends on noisy counts only, so it is private too."""


def bins_of(marginal: Marginal, column: pd.Series) -> Ints:
    """Return each cell's bin, or -1 if it has none. A number between bins is in the lower one."""
    if marginal.intervals:
        lows = [low for low, _ in marginal.intervals]
        found = np.maximum(np.searchsorted(lows, _numbers(column), "right") - 1, 0)
    else:
        found = _positions(column, marginal.categories)
    return np.where(column.isna(), len(marginal.shares) - 1, found)


def categorical(
    budget: Budget, column: pd.Series, allowance: Allowance, public: Sequence[Any] | None
) -> Marginal:
    """Learn a column's categories, unless they are `public`, and the share of each."""
    purpose = "categories and their shares"
    if public is not None:
        categories = list(public)
        bins = np.where(column.isna(), len(categories), _positions(column, categories))
        counts = budget.counts(purpose, _histogram(bins, len(categories) + 1), allowance.whole)
        counts[:-1] = np.maximum(counts[:-1], 1)
        counts[-1] *= counts[-1] > _CLEAR * budget.scale(allowance.whole)
        return Marginal(categories=tuple(categories), shares=_shares(counts))
    codes, found = pd.factorize(column)
    values = {repr(each): each for each in map(_plain, found)}
    keys = pd.Series([*(repr(_plain(each)) for each in found), _MISSING])[codes % (len(found) + 1)]
    counts_by_key = {str(key): int(count) for key, count in keys.value_counts().items()}
    shown = budget.keys(purpose, counts_by_key, allowance.whole, allowance.delta)
    missing = shown.pop(_MISSING, 0.0)
    if not shown:
        return _HIDDEN
    order = sorted(shown, key=lambda key: -shown[key])
    counts = np.array([*(shown[key] for key in order), missing])
    return Marginal(categories=tuple(values[key] for key in order), shares=_shares(counts))


def numeric(
    budget: Budget,
    column: pd.Series,
    allowance: Allowance,
    whole: bool,
    public: tuple[float, float] | None,
    codes: Sequence[float] = (),
) -> Marginal:
    """Learn a numeric column's precision, its bins and the share of each.

    Each of the public `codes` is counted apart, so that no number is drawn from between two.
    """
    cells, special = _numbers(column), np.unique(np.array(codes, float))
    present = cells[~np.isnan(cells) & ~np.isin(cells, special)]
    decimals = 0 if whole else _decimals(budget, present, allowance)
    step = None if decimals is None else 10.0**-decimals
    edges = _GRID
    if public is not None:
        low, high = public[0], public[1] + (step or 0)
        edges = np.clip(edges, low, high)
    edges = _on_grid(edges, step)

    share = allowance.bounds + (allowance.precision if whole else 0)
    bins = np.clip(np.searchsorted(edges, present, "right") - 1, 0, len(edges) - 2)
    apart = [*(np.sum(cells == code) for code in special), np.isnan(cells).sum()]
    counts = np.append(_histogram(bins, len(edges) - 1), apart)
    counts, scale = budget.counts("bounds", counts, share), budget.scale(share)
    missing = counts[-1] * (counts[-1] > _CLEAR * scale)
    counts, coded = np.split(counts[:-1], [len(edges) - 1])
    kept = _standing_out(counts / scale, _CLEAR if public is None else _CLEAR_WITHIN_BOUNDS)
    intervals, masses = np.column_stack([edges[:-1], edges[1:]])[kept], counts[kept]
    if not kept.any():
        if missing or public is None:
            return _HIDDEN
        intervals, masses = np.array([edges[[0, -1]]]), np.array([allowance.rows])

    for share in allowance.splits:
        intervals, masses = _split(budget, present, intervals, masses, step, share)
    if public is None:
        intervals = _trimmed(intervals, masses, step)
    if decimals is None:
        # Enough digits to tell a thousand values apart in a bin of the usual width.
        widths = np.diff(intervals)[intervals[:, 0] != 0]
        magnitude = np.floor(np.log10(np.median(widths))) if len(widths) else -3
        decimals = int(np.clip(3 - magnitude, -20, 20))
    shown = (coded > _CLEAR_WITHIN_BOUNDS * scale) & (special.round(decimals) == special)
    points = special[shown, None] + 10.0**-decimals * np.array([-1e-3, 1 - 1e-3])
    intervals, masses = np.vstack([intervals, points]), np.append(masses, coded[shown])
    order = np.argsort(intervals[:, 0], kind="stable")
    return Marginal(
        intervals=tuple(map(tuple, intervals[order].tolist())),
        decimals=decimals,
        shares=_shares(np.append(masses[order], missing)),
    )


def _decimals(budget: Budget, cells: Floats, allowance: Allowance) -> int | None:
    """Choose the fewest decimals that nearly all values have, or None if they have many."""
    misfits = [
        np.sum(~np.isclose(cells.round(each), cells, rtol=2e-7, atol=0)) for each in _DECIMALS
    ]
    price = round(min(12 * budget.scale(allowance.precision), 0.1 * allowance.rows)) + 1
    scores = -np.array([*misfits, 0]) - price * np.arange(len(_DECIMALS) + 1)
    return (*_DECIMALS, None)[budget.best("precision", scores, allowance.precision)]


def _standing_out(heights: Floats, clear: float) -> Bools:
    """Mark the runs of plausible bins in which one bin, or three together, exceed the noise."""
    together = np.convolve(np.pad(heights, 1), np.ones(3), "valid") / 3**0.5
    runs, _ = ndimage.label(heights > _PLAUSIBLE)
    highest = heights == ndimage.maximum_filter1d(heights, 3)
    anchors = runs[(heights > clear) | ((together > clear) & highest)]
    return np.asarray(np.isin(runs, anchors) & (runs > 0))


def _split(
    budget: Budget,
    cells: Floats,
    intervals: Floats,
    masses: Floats,
    step: float | None,
    share: float,
) -> tuple[Floats, Floats]:
    """Cut each interval into as many pieces as can be counted, and drop those that seem empty."""
    scale = budget.scale(share)
    counts = np.maximum(masses // max(3 * scale, masses.sum() / _MOST_BINS), 1).astype(int)
    # On the finest grid, the bin that starts at 0 holds zeros only.
    counts[(intervals[:, 0] == 0) & (intervals[:, 1] <= _POWERS[0])] = 1
    cuts = [
        _on_grid(np.linspace(ends[0], ends[1], count + 1), step)
        for ends, count in zip(intervals, counts, strict=True)
    ]
    pieces = np.vstack([np.column_stack([each[:-1], each[1:]]) for each in cuts])
    bins = np.searchsorted(pieces[:, 0], cells, "right") - 1
    bins = np.where(cells < pieces[bins, 1], bins, -1)
    noisy = budget.counts("shares of numbers", _histogram(bins, len(pieces)), share)
    parts = np.split(noisy, np.cumsum([len(each) - 1 for each in cuts[:-1]], dtype=int))
    found = np.concatenate(list(map(_reconciled, parts, masses)))
    return pieces[found > 0], found[found > 0]


def _trimmed(intervals: Floats, masses: Floats, step: float | None) -> Floats:
    """Shorten a well-filled outer interval whose density is far below that of its neighbour.

    With few rows, ages over 64 share one interval that reaches 128. If the density falls
    exponentially from the neighbour's, most of them lie much nearer. This reads no row.
    """
    trimmed, widths = intervals.copy(), np.diff(intervals)[:, 0]
    for outer, inner, side in ((-1, -2, 1), (0, 1, 0)) if len(intervals) > 2 else ():
        near, far = intervals[outer, 1 - side], intervals[outer, side]
        # A column often ends at zero, with many rows there.
        is_open = near == intervals[inner, side] and abs(far) > (step or 0)
        if is_open and masses[outer] > masses.sum() / _MOST_BINS:
            length = _TAIL_LENGTHS * widths[inner] * masses[outer] / masses[inner]
            length = length if step is None else step * np.ceil(length / step)
            if length < widths[outer]:
                trimmed[outer, side] = near + np.sign(far - near) * length
    return trimmed


def _reconciled(counts: Floats, earlier: float) -> Floats:
    """Return the nearest non-negative counts whose sum also weighs in an `earlier` estimate."""
    mass = max((counts.sum() + len(counts) * earlier) / (1 + len(counts)), 1)
    excess = (np.sort(counts)[::-1].cumsum() - mass) / np.arange(1, len(counts) + 1)
    return np.asarray(np.maximum(counts - excess.max(), 0))


def _on_grid(edges: Floats, step: float | None) -> Floats:
    if step is None:
        return np.unique(edges)
    # Just below each value, so that no rounding error decides a bin.
    return np.unique(step * (np.ceil(edges / step - 1e-6) - 1e-3))


def _histogram(bins: Ints, size: int) -> Ints:
    return np.bincount(bins[bins >= 0], minlength=size)


def _shares(counts: Floats) -> tuple[float, ...]:
    return tuple((counts / counts.sum()).tolist())


def _numbers(column: pd.Series) -> Floats:
    return np.asarray(pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan))


def _plain(value: Any) -> Any:
    value = value.item() if isinstance(value, np.generic) else value
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _positions(column: pd.Series, categories: Sequence[Any]) -> Ints:
    known = {class_name(each): position for position, each in enumerate(categories)}
    codes, found = pd.factorize(column)
    return np.array([*(known.get(class_name(each), -1) for each in found), -1])[codes]
