"""Scores from Gaussian kernel densities: DOMIAS (van Breugel et al.) and Gen-LRA (Ward et al.).

A density's kernel is its rows' covariance times Silverman's factor. In coordinates where that
covariance is the identity, every sum of kernels is one matrix product and one log-sum-exp.
"""

from functools import cached_property

import numpy as np

from counterleak.attacks.membership.nobox.data import Dense, NoBoxData
from counterleak.core.parallel import chunks, map_threads
from counterleak.core.types import Floats

# The published attacks add this to every density.
_LOG_FLOOR = np.log(1e-20)
# A direction with less than this share of the largest variance has none.
_FLAT = 1e-12
# Frames with more columns, once encoded, are reduced to this many principal components.
_MOST_DIMENSIONS = 64
_CELLS = 100_000


class Densities:
    """Kernel density estimates of the released and the reference rows."""

    def __init__(self, data: NoBoxData, most_kernels: int | None = None) -> None:
        """Use at most `most_kernels` reference rows, since Gen-LRA's time grows with them."""
        self._data = data
        self._most_kernels = most_kernels

    def domias(self) -> Floats:
        """Return the log ratio of the released to the reference density at each target."""
        rows, _ = self._space
        released, reference = self._kernels
        numerator = self._floored(released.log(rows.targets))
        return numerator - self._floored(reference.log(rows.targets))

    def gen_lra(self, k: int) -> Floats:
        """Return how much adding the target raises the density at its `k` nearest released rows."""
        return np.asarray(self._lifts[:, :k].sum(axis=1))

    @cached_property
    def _lifts(self) -> Floats:
        """The rise in log density at each nearby released row once the target is added."""
        (rows, _), (_, reference) = self._space, self._kernels
        nearest = self._data.near(2).released
        needed, position = np.unique(nearest, return_inverse=True)
        points = rows.released[needed]
        before = reference.log(points)[position]
        after = reference.log_with(rows.targets, points, position)
        return self._floored(after) - self._floored(before)

    def _floored(self, logs: Floats) -> Floats:
        """Add the published floor, which is meaningful only on the caller's own scale."""
        _, log_jacobian = self._space
        if log_jacobian is None or not all(each.has_full_rank for each in self._kernels):
            return logs
        return np.asarray(np.logaddexp(logs + log_jacobian, _LOG_FLOOR))

    @cached_property
    def _kernels(self) -> tuple["_Kernels", "_Kernels"]:
        rows, _ = self._space
        return _Kernels(rows.released), _Kernels(rows.reference[: self._most_kernels])

    @cached_property
    def _space(self) -> tuple[Dense, float | None]:
        """The rows whitened together, without the directions in which none of them varies."""
        dense = self._data.dense
        combined = np.vstack(dense)
        centre = combined.mean(axis=0)
        varies = np.ptp(combined, axis=0) > 0
        spread = np.where(varies, combined.std(axis=0), np.inf)
        combined = (combined - centre) / spread
        variances, axes = np.linalg.eigh(combined.T @ combined / len(combined))
        kept = np.flatnonzero(variances > _FLAT * max(variances[-1], 1))
        if self._data.scale is None:
            kept = kept[-_MOST_DIMENSIONS:]
        basis = axes[:, kept] / np.sqrt(variances[kept]) / spread[:, None]
        rows = Dense(*((each - centre) @ basis for each in dense))
        if self._data.scale is None or len(kept) < len(spread):
            return rows, None
        return rows, float(-np.log(variances).sum() / 2 - np.log(spread).sum())


class _Kernels:
    def __init__(self, rows: Floats) -> None:
        self._centre = rows.mean(axis=0)
        centred = rows - self._centre
        variances, axes = np.linalg.eigh(centred.T @ centred / max(len(rows) - 1, 1))
        self.has_full_rank = bool((variances > _FLAT).all())
        # Where these rows do not vary, the kernel takes the spread of all three sets.
        variances = np.where(variances > _FLAT, variances, 1.0)
        self._basis = axes / np.sqrt(variances)
        self._log_volume = np.log(variances).sum() / 2
        self._rows = centred @ self._basis
        self._squares = (self._rows**2).sum(axis=1)

    def log(self, points: Floats) -> Floats:
        points = (points - self._centre) @ self._basis
        count = len(self._rows)
        width = self._width(count)
        sums = map_threads(
            lambda part: _log_sums(
                points[part] / width @ self._rows.T, self._squares / (2 * width)
            ),
            chunks(len(points), 10 * _CELLS // count),
        )
        logs = np.concatenate(sums) - (points**2).sum(axis=1) / (2 * width)
        return np.asarray(logs - self._log_normaliser(count, width))

    def log_with(self, added: Floats, points: Floats, chosen: np.ndarray) -> Floats:
        """Return the log density at `points[chosen[u]]` after refitting with each added row u.

        The refitted covariance is a multiple of I + b u u', whose inverse is I - c u u'.
        """
        added, points = ((each - self._centre) @ self._basis for each in (added, points))
        count = len(self._rows)
        freedom = max(count - 1, 1)
        width = self._width(count + 1) * freedom / count
        b = count / ((count + 1) * freedom)
        stretch = 1 + b * (added**2).sum(axis=1, keepdims=True)

        def refit(part: slice) -> Floats:
            u, z, c = added[part], points[chosen[part]], b / stretch[part]

            def solved(rows: Floats) -> Floats:
                along = c[:, :, None] * (rows @ u[:, :, None])
                return np.asarray((rows - along * u[:, None]) / width)

            pulled = solved(z)
            offsets = (self._squares - c * (u @ self._rows.T) ** 2) / (2 * width)
            old = _log_sums(pulled @ self._rows.T, offsets[:, None]) - (pulled * z).sum(axis=2) / 2
            step = z - u[:, None]
            return np.asarray(np.logaddexp(old, -(solved(step) * step).sum(axis=2) / 2))

        sums = map_threads(refit, chunks(len(added), 4 * _CELLS // (chosen.shape[1] * count)))
        logs = np.concatenate(sums) - np.log(stretch) / 2
        return np.asarray(logs - self._log_normaliser(count + 1, width))

    def _width(self, count: int) -> float:
        """Return the square of Silverman's factor."""
        dimensions = self._rows.shape[1]
        return float((count * (dimensions + 2) / 4) ** (-2 / (dimensions + 4)))

    def _log_normaliser(self, count: int, width: float) -> float:
        gaussian = self._rows.shape[1] / 2 * np.log(2 * np.pi * width)
        return float(np.log(count) + gaussian + self._log_volume)


def _log_sums(exponents: Floats, offsets: Floats) -> Floats:
    """Return log-sum-exp of `exponents - offsets` on the last axis, in place for speed."""
    exponents -= offsets
    top = exponents.max(axis=-1, keepdims=True)
    exponents -= top
    # Underflow is slow, and these terms are lost in the sum anyway.
    np.maximum(exponents, -700.0, out=exponents)
    return np.asarray(np.log(np.exp(exponents, out=exponents).sum(axis=-1)) + top[..., 0])
