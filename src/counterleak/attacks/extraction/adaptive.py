"""The adaptive extraction attack, which chooses each batch of queries by active learning.

Uniformly random queries lie far from real data, and a predicted class carries little information.
This attack samples plausible synthetic rows, fits a Bayesian regression to the log-odds that the
service returns, and sends the rows that most reduce the posterior variance near the boundary.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from counterleak.attacks.extraction.attack import Attack, Surrogate
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.core.encoding import Layout
from counterleak.core.parallel import chunks, map_threads
from counterleak.core.profile import Profile
from counterleak.core.service import Predictions
from counterleak.core.thresholds import boundaries, leads
from counterleak.core.types import Floats, Ints
from counterleak.stats.regression import Regression

_FIRST_BATCH = 15
# Each batch is chosen from at least this many synthetic rows.
_CANDIDATES = 600


_GRID = np.linspace(-4, 4, 129)
_SCALE_SIGMA = 0.5
# The assumed share of missing values, in a column that may have them.
_MISSING = 0.1
# The largest share of a column's cells that take a value seen in a counterfactual.
_SEEN_CATEGORIES, _SEEN_NUMBERS = 0.5, 0.7
# The shares of a real row's cells that are replaced by another real row's, and by synthetic ones.
_SWAPPED, _SYNTHETIC = 0.3, 0.25


class QuerySampler:
    """Sample synthetic rows that are as realistic as the outsider's knowledge allows.

    A numeric column starts as a gamma distribution with the known centre and spread if it is never
    negative, and otherwise as a normal one. Values seen in counterfactuals are then mixed in.
    """

    def __init__(self, outline: Profile, rows: Floats) -> None:
        """Prepare the distributions. `rows` are the real rows that the outsider holds, if any."""
        self._outline, self._rows = outline, rows
        self._numeric = np.flatnonzero(~outline.schema.categorical)
        centre, spread = outline.centre[self._numeric, None], outline.spread[self._numeric, None]
        skewed = (outline.low[self._numeric, None] >= 0) & (centre > 0)
        shape = np.where(skewed, (centre / spread) ** 2, 1.0)
        gamma = special.gammaincinv(shape, special.ndtr(_GRID)) * centre / shape
        # Each numeric column's value at each point of a grid of normal scores.
        self._quantiles = np.where(skewed, gamma, centre + spread * _GRID)

    def draw(self, count: int, seen: QueryLog | None, rng: np.random.Generator) -> Floats:
        rows = self._from_outline(count, rng)
        if seen is not None and seen.is_counterfactual.any():
            self._mix_in(rows, seen.take(seen.is_counterfactual), rng)
        if len(self._rows):
            own, other = self._rows[rng.integers(len(self._rows), size=(2, count))]
            real = np.where(rng.random(rows.shape) < _SWAPPED, other, own)
            rows = np.where(rng.random(rows.shape) < _SYNTHETIC, rows, real)
        whole = self._outline.schema.integer
        rows[:, whole] = rows[:, whole].round()
        return rows

    def _from_outline(self, count: int, rng: np.random.Generator) -> Floats:
        rows = np.empty((count, len(self._outline.centre)))
        # Real rows tend to be unusual in several columns at once, so each row has its own scale.
        scale = rng.lognormal(-(_SCALE_SIGMA**2), _SCALE_SIGMA, count)
        for j, quantiles in zip(self._numeric.tolist(), self._quantiles, strict=True):
            rows[:, j] = np.interp(scale * rng.standard_normal(count), _GRID, quantiles)
        for j, levels in self._outline.levels.items():
            rows[:, j] = rng.integers(len(levels), size=count) if len(levels) else np.nan
        rows[self._outline.has_missing & (rng.random(rows.shape) < _MISSING)] = np.nan
        return rows

    def _mix_in(self, rows: Floats, found: QueryLog, rng: np.random.Generator) -> None:
        unknown = np.where(
            self._outline.schema.categorical, found.values < 0, np.isnan(found.values)
        )
        usable = found.changed & ~unknown
        for j in np.flatnonzero(usable.any(axis=0)):
            cells = found.values[usable[:, j], j]
            share = _SEEN_CATEGORIES
            if j not in self._outline.levels:
                # Values far from the known centre must be rare, so they are mixed in less often.
                far = np.mean((cells - self._outline.centre[j]) ** 2) / self._outline.spread[j] ** 2
                share = _SEEN_NUMBERS / max(far, 1)
            chosen = rng.random(len(rows)) < share * len(cells) / (len(cells) + 3)
            rows[chosen, j] = rng.choice(cells, chosen.sum())


# A trend is straight for about this many spreads, and then flattens.
_STRAIGHT = 10
_RIDGES = 192
_STEPS = 12
# Wide tables get fewer steps per column.
_ALL_STEPS = 300


class Basis:
    """The basis functions of the student, in groups that the regression can switch off.

    Each numeric column has a trend, for smooth models, and a set of steps, for trees. Each
    categorical column has its indicators. A last group of random ridge functions models
    interactions.
    """

    def __init__(
        self, layout: Layout, rows: Floats, relevance: Floats, rng: np.random.Generator
    ) -> None:
        """Place the steps at the quantiles of `rows`. Each column's `relevance` is from 0 to 1."""
        self._layout = layout
        numbers = layout.features(rows).numbers[:, : len(layout.numeric)]
        count = int(np.clip(_ALL_STEPS // max(numbers.shape[1], 1), 1, _STEPS))
        knots = np.array([_knots(cells, count) for cells in numbers.T]).reshape(-1, count + 1)
        self._stepped, step = np.nonzero(np.diff(knots) > 0)
        self._step_starts = knots[self._stepped, step]
        self._slopes = 1 / np.diff(knots)[self._stepped, step]
        self._heights = (2 / np.sqrt(np.bincount(self._stepped)[self._stepped])).astype(np.float32)

        # For each function but the ridges: its column. Inputs have a group, and steps another.
        self.columns: Ints = np.concatenate([layout.columns, layout.numeric[self._stepped]])
        width = len(relevance)
        own = self.columns + width * (np.arange(len(self.columns)) >= layout.size)
        self.groups: Ints = np.concatenate([own, np.full(_RIDGES, 2 * width), [2 * width + 1]])

        additive = self._additive(rows)
        # A ridge sees a column's steps together, as its rank.
        directions = rng.standard_normal((layout.size, _RIDGES), np.float32)
        ranks = directions[self._stepped] * self._heights[:, None]
        directions = np.vstack([directions, ranks]) * (relevance[self.columns, None] + 0.05)
        along = additive @ directions.astype(np.float32)
        spread = along.std(axis=0) + 1e-6
        self._directions = (directions / spread).astype(np.float32)
        self._offsets = (rng.standard_normal(_RIDGES) - along.mean(axis=0) / spread).astype(
            np.float32
        )

    def __call__(self, values: Floats) -> Floats:
        additive = self._additive(values)
        ridges = (
            np.abs(additive @ self._directions + self._offsets) * (4 / len(self._offsets)) ** 0.5
        )
        return np.hstack([additive, ridges, np.full((len(values), 1), 3, np.float32)])

    def _additive(self, values: Floats) -> Floats:
        inputs = self._layout.dense(values)
        steps = np.clip((inputs[:, self._stepped] - self._step_starts) * self._slopes, 0, 1) - 0.5
        numeric = slice(len(self._layout.numeric))
        inputs[:, numeric] = _STRAIGHT * np.arcsinh(inputs[:, numeric] / _STRAIGHT)
        return np.hstack([inputs, steps * self._heights])


def _knots(cells: Floats, count: int) -> Floats:
    """Return quantiles that discount repeats, so that a column of mostly 0 still gets steps."""
    values, repeats = np.unique(cells, return_counts=True)
    mass = np.cumsum(repeats**0.3)
    return np.asarray(values[np.searchsorted(mass, np.linspace(0.01, 0.99, count + 1) * mass[-1])])


_ROWS_AT_ONCE = 512
# With more examples, one round changes the groups' variances little.
_FEW_ROWS = 300
_UNCERTAIN_ROWS = 200
_FLAT = 5.0
_CONTRADICTIONS = 0.02


class Student:
    """A Bayesian regression on each class's log-odds, which serves as the surrogate."""

    def __init__(
        self,
        layout: Layout,
        seen: QueryLog,
        rows: Floats,
        before: Self | None,
        rng: np.random.Generator,
    ) -> None:
        """Fit on `seen`, starting from the previous round's student. `rows` are synthetic."""
        width = rows.shape[1]
        relevance = np.ones(width) if before is None else before._relevance
        self._basis = Basis(layout, np.vstack([rows, seen.values[: len(rows)]]), relevance, rng)
        self._fit: Regression = Regression.fit(
            self._basis(seen.values),
            self._basis.groups,
            _targets(seen.predictions),
            None if before is None else before._fit,
            iterations=3 if len(seen) <= _FEW_ROWS else 1,
        )
        columns = self._basis.columns
        features = self._basis(rows[:_ROWS_AT_ONCE])
        parts = features[:, : len(columns)]
        main = self._fit.weights[: len(columns), np.bincount(seen.classes).argmax()]
        effects = ((parts * main) @ (columns[:, None] == np.arange(width))).std(axis=0)
        self._relevance: Floats = effects / (effects.max() + 1e-12)

        # Where it is uncertain, the student favours the rarer class, as balanced agreement rewards.
        margins = features @ self._fit.weights
        shares = np.bincount(margins.argmax(axis=1), minlength=margins.shape[1]) / len(margins)
        uncertainty = np.sqrt(self._fit.posterior(features).variances.mean() + self._fit.noise)
        self._bias = -uncertainty * special.ndtri(shares.clip(0.1, 0.9))

    def decide(self, values: Floats) -> Ints:
        weights = self._fit.weights.astype(np.float32)
        parts = chunks(len(values), _ROWS_AT_ONCE)
        return np.concatenate(
            [(self._basis(values[part]) @ weights + self._bias).argmax(axis=1) for part in parts]
        )

    def choose(self, rows: Floats, count: int, rng: np.random.Generator) -> Ints:
        """Return the positions of the rows whose answers would most reduce the uncertainty."""
        features, noise = self._basis(rows), self._fit.noise
        second, first = np.sort(features @ self._fit.weights, axis=1)[:, -2:].T
        posterior = self._fit.posterior(features)
        variances = posterior.variances
        spread = np.sqrt(variances + noise)
        uncertainty = np.exp(-(((first - second) / 2 / spread) ** 2)) / spread + 1e-9
        shared = posterior.covariances(
            rng.choice(len(rows), _UNCERTAIN_ROWS, p=uncertainty / uncertainty.sum())
        )
        worth = ((shared.astype(float) ** 2).sum(axis=0) / (variances + noise)) ** 3 + 1e-300
        # The batch is sampled, because the highest-ranked rows are very similar to each other.
        return np.asarray(rng.choice(len(rows), count, replace=False, p=worth / worth.sum()))


def _targets(seen: Predictions) -> Floats:
    """Return log-odds relative to the decision boundary, compressed far away from it."""
    # A probability of 0 is one that was rounded or hidden, and only says that it is small.
    least = min(seen.probabilities[seen.probabilities > 0].min(), 0.5) / 2
    seen = Predictions(seen.classes, np.maximum(seen.probabilities, least))
    decided = seen.classes[:, None] == np.arange(seen.probabilities.shape[1])
    margins = leads(seen.probabilities) - boundaries(seen)
    if (margins[~decided] > 1e-6).mean() > _CONTRADICTIONS:
        # No threshold explains the classes, so the probabilities are noisy: rely on the classes.
        margins = np.where(decided, 1.0, -1.0) + leads(seen.probabilities.clip(0.1, 0.9)) / 2
    return np.asarray(_FLAT * np.arcsinh(margins / _FLAT))


@dataclass(frozen=True)
class Adaptive(Attack):
    """Alternate between sending a batch of queries and refitting the student on all answers."""

    name = "adaptive"

    def copy(
        self,
        outsider: ExtractionOutsider,
        budgets: Sequence[int],
        repeats: int,
        rng: np.random.Generator,
    ) -> Iterator[Surrogate]:
        """Run independent repeats, which send their batches together for speed."""
        sampler, layout = QuerySampler(outsider.outline, outsider.rows), Layout(outsider.outline)
        for explanations in (False, True):
            runs = [_Run(sampler, layout, own) for own in rng.spawn(repeats)]
            for start, stop in _rounds(budgets):
                batches = [run.queries(stop - start) for run in runs]
                logs = query_service(
                    outsider.service, outsider.outline, batches, explanations, start
                )
                usable = [each.within(stop) for each in logs]
                map_threads(
                    lambda pair: pair[0].learn(pair[1]), list(zip(runs, usable, strict=True))
                )
                for run in runs:
                    if stop in budgets and run.student is not None:
                        yield Surrogate(self.spec, explanations, stop, run.student.decide)


class _Run:
    """One repeat of the attack, with its answers so far and its current student."""

    def __init__(self, sampler: QuerySampler, layout: Layout, rng: np.random.Generator) -> None:
        self._sketch, self._layout, self._rng = sampler, layout, rng
        self._seen: QueryLog | None = None
        self.student: Student | None = None

    def queries(self, count: int) -> Floats:
        if self.student is None:
            return self._sketch.draw(count, None, self._rng)
        rows = self._sketch.draw(max(_CANDIDATES, 3 * count), self._seen, self._rng)
        return rows[self.student.choose(rows, count, self._rng)]

    def learn(self, new: QueryLog) -> None:
        if len(new):
            self._seen = new if self._seen is None else QueryLog.joined([self._seen, new])
            rows = self._sketch.draw(_CANDIDATES, self._seen, self._rng)
            self.student = Student(self._layout, self._seen, rows, self.student, self._rng)


def _rounds(budgets: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Yield each batch's range of calls. Batches grow over time, and one ends at every budget."""
    start = 0
    for budget in sorted(budgets):
        while start < budget:
            stop = min(budget, start + max(start if start > 100 else start // 2, _FIRST_BATCH))
            stop = budget if budget - stop < (stop - start) / 2 else stop
            yield start, stop
            start = stop
