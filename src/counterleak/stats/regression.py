"""Bayesian linear regression with automatic relevance determination by group (MacKay, 1992)."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg

from counterleak.core.types import Floats, Ints

# Each group's variance is drawn towards the usual one, with the weight of this many features.
_PULL = 0.6


@dataclass(frozen=True, eq=False, repr=False)
class Regression:
    # One column per output. All outputs share the variances.
    weights: Floats
    group_variances: Floats
    noise: float
    _scales: Floats
    # For weights divided by `_scales`, the posterior covariance is I - `_learnt @ _learnt.T`.
    _learnt: Floats

    @classmethod
    def fit(
        cls, features: Floats, groups: Ints, targets: Floats, start: Self | None, iterations: int
    ) -> Self:
        """Fit the weights and variances. `start` is an earlier fit with the same groups."""
        count, outputs = targets.shape
        features, total = features.astype(float), float(np.mean(targets**2)) + 1e-6
        unexplained = 0.0
        if count > features.shape[1]:
            # The same likelihood, from as many rows as there are features.
            gram = features.T @ features
            root = linalg.cholesky(gram + 1e-9 * np.trace(gram) / len(gram) * np.eye(len(gram)))
            features, targets = root, linalg.solve_triangular(root, features.T @ targets, trans="T")
            unexplained = max(count * total - (targets**2).sum() / outputs, 0)
        size = groups.max() + 1
        variances, noise = np.full(size, total / size), total / 10
        if start is not None:
            variances, noise = start.group_variances + total / size / 100, start.noise
        for _ in range(iterations):
            scales = np.sqrt(variances[groups])
            scaled = features * scales
            covariance = scaled @ scaled.T
            covariance[np.diag_indices(len(scaled))] += noise
            root = linalg.cholesky(covariance, lower=True, check_finite=False)
            learnt = linalg.solve_triangular(root, scaled, lower=True, check_finite=False).T
            weights = scales[:, None] * (
                learnt @ linalg.solve_triangular(root, targets, lower=True)
            )
            squares = np.bincount(groups, (weights**2).mean(axis=1))
            determined = np.bincount(groups, (learnt**2).sum(axis=1))
            usual = squares.sum() / (determined.sum() + 1e-12)
            variances = (squares + _PULL * usual) / (determined + _PULL) + 1e-12
            misfit = ((targets - features @ weights) ** 2).sum() / outputs + unexplained
            noise = (misfit + total / 100) / (max(count - determined.sum(), 0) + 1)
        return cls(weights, variances, noise, scales, learnt)

    def posterior(self, features: Floats) -> "PosteriorCovariance":
        """Return the posterior covariance of the fitted function at these rows."""
        scaled = features * self._scales.astype(np.float32)
        return PosteriorCovariance(scaled, scaled @ self._learnt.astype(np.float32))


@dataclass(frozen=True, eq=False, repr=False)
class PosteriorCovariance:
    """The posterior covariance of the fitted function at some rows."""

    _prior: Floats
    _known: Floats

    @property
    def variances(self) -> Floats:
        return np.asarray(
            np.maximum((self._prior**2).sum(axis=1) - (self._known**2).sum(axis=1), 0)
        )

    def covariances(self, among: Ints) -> Floats:
        """Return the covariance of each of the rows `among` with every row."""
        return np.asarray(self._prior[among] @ self._prior.T - self._known[among] @ self._known.T)
