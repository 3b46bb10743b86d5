"""The adaptive outsider's copy of the model, and the queries that would improve it most."""

from typing import Self

import numpy as np
from scipy import special

from counterleak.attacks.extraction.adaptive.basis import Basis
from counterleak.attacks.extraction.query_log import QueryLog
from counterleak.core.encoding import Layout
from counterleak.core.margins import boundaries, leads
from counterleak.core.parallel import chunks
from counterleak.core.service import Predictions
from counterleak.core.types import Floats, Ints
from counterleak.stats.regression import Regression

_ROWS_AT_ONCE = 512
# With more examples, one round changes the groups' variances little.
_FEW_ROWS = 300
_DOUBTERS = 200
_FLAT = 5.0
_CONTRADICTIONS = 0.02


class Student:
    """A regression on each class's log-odds, which says far more per call than the class does."""

    def __init__(
        self,
        layout: Layout,
        seen: QueryLog,
        people: Floats,
        before: Self | None,
        rng: np.random.Generator,
    ) -> None:
        """`people` are made up. `before` is the last round's student, whose hunches carry over."""
        width = people.shape[1]
        relevance = np.ones(width) if before is None else before._relevance
        self._basis = Basis(layout, np.vstack([people, seen.values[: len(people)]]), relevance, rng)
        self._fit: Regression = Regression.fit(
            self._basis(seen.values),
            self._basis.groups,
            _targets(seen.predictions),
            None if before is None else before._fit,
            iterations=3 if len(seen) <= _FEW_ROWS else 1,
        )
        columns = self._basis.columns
        features = self._basis(people[:_ROWS_AT_ONCE])
        parts = features[:, : len(columns)]
        main = self._fit.weights[: len(columns), np.bincount(seen.classes).argmax()]
        effects = ((parts * main) @ (columns[:, None] == np.arange(width))).std(axis=0)
        self._relevance: Floats = effects / (effects.max() + 1e-12)

        # Where it is in doubt, the copy leans to the rarer class, as balanced agreement rewards.
        margins = features @ self._fit.weights
        shares = np.bincount(margins.argmax(axis=1), minlength=margins.shape[1]) / len(margins)
        doubt = np.sqrt(self._fit.doubt(features).variances.mean() + self._fit.noise)
        self._lean = -doubt * special.ndtri(shares.clip(0.1, 0.9))

    def decide(self, values: Floats) -> Ints:
        weights = self._fit.weights.astype(np.float32)
        parts = chunks(len(values), _ROWS_AT_ONCE)
        return np.concatenate(
            [(self._basis(values[part]) @ weights + self._lean).argmax(axis=1) for part in parts]
        )

    def choose(self, people: Floats, count: int, rng: np.random.Generator) -> Ints:
        """Those whose answers would settle most about the people whose class is still in doubt."""
        features, noise = self._basis(people), self._fit.noise
        second, first = np.sort(features @ self._fit.weights, axis=1)[:, -2:].T
        posterior = self._fit.doubt(features)
        variances = posterior.variances
        spread = np.sqrt(variances + noise)
        doubt = np.exp(-(((first - second) / 2 / spread) ** 2)) / spread + 1e-9
        shared = posterior.covariances(rng.choice(len(people), _DOUBTERS, p=doubt / doubt.sum()))
        worth = ((shared.astype(float) ** 2).sum(axis=0) / (variances + noise)) ** 3 + 1e-300
        # Drawn at random, because the very best are much alike.
        return np.asarray(rng.choice(len(people), count, replace=False, p=worth / worth.sum()))


def _targets(seen: Predictions) -> Floats:
    """Log-odds from the decision boundary, flattened far from it, where precision does not help."""
    # A probability of 0 is one that was rounded or hidden, and only says that it is small.
    least = min(seen.probabilities[seen.probabilities > 0].min(), 0.5) / 2
    seen = Predictions(seen.classes, np.maximum(seen.probabilities, least))
    decided = seen.classes[:, None] == np.arange(seen.probabilities.shape[1])
    margins = leads(seen.probabilities) - boundaries(seen)
    if (margins[~decided] > 1e-6).mean() > _CONTRADICTIONS:
        # No threshold explains the decisions, so the probabilities are noisy and the classes not.
        margins = np.where(decided, 1.0, -1.0) + leads(seen.probabilities.clip(0.1, 0.9)) / 2
    return np.asarray(_FLAT * np.arcsinh(margins / _FLAT))
