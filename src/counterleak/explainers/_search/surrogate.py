"""Gradients for any model: from its own network, or from one distilled from its predictions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from counterleak.core.profile import LEAST_SCALE, Profile
from counterleak.core.service import REFUSED, Predictions
from counterleak.core.thresholds import boundaries
from counterleak.core.types import Bools, Floats, Ints
from counterleak.explainers._search.relaxation import Relaxation
from counterleak.explainers.batch import Training
from counterleak.models.structure.network import differentiable, extract_network
from counterleak.nets.layers import Differentiable, Layers

_ROWS = 2_048
_HIDDEN = (64, 32)
_STEPS = 600
_RATE = 1e-2
# A distilled network ignores this share of values at either end, as they would squash the rest.
_TAIL = 0.005


@dataclass(frozen=True, eq=False, repr=False)
class GradientSurrogate:
    """A differentiable network that makes the model's decisions, exactly or approximately."""

    space: Relaxation
    # From points of the space to logits.
    network: Layers | Differentiable
    # Added to the logits, so that the decided class is the likeliest whatever the threshold.
    shift: Floats
    distilled: bool = False

    @classmethod
    def of(cls, training: Training, traceable: bool = False) -> Self:
        """Extract or distil the network. With `traceable`, it is plain layers that JAX can use."""
        profile, compiled = training.profile, training.compiled
        shift = -np.minimum(boundaries(training.predictions), 0).astype(np.float32)
        space = Relaxation(profile, compiled, extrapolates=True)
        sample = space.fold(training.values[:: 1 + len(training.values) // _ROWS])
        network = extract_network(training.model, space.layout, sample, profile, space.unfold)
        if network is not None and (isinstance(network, Layers) or not traceable):
            return cls(space, network, shift)
        rows = training.values[balanced(training.predictions.classes, _ROWS, training.rng)]
        usual = trimmed(profile, compiled.without_codes(rows))
        space = Relaxation(usual, compiled, extrapolates=False)
        network = _distilled(training, space, rows, shift)
        return cls(space, network, np.zeros_like(shift), distilled=True)

    def margins(self, points: Floats, wanted: Bools) -> tuple[Floats, Floats]:
        """Return the best wanted class's lead over the best other, in logits, and its gradient.

        The network sees each one-hot block scaled to a sum of 1, so that categories compete.
        """
        first = self.space.layout.first_slot
        points = points.copy()
        sums = np.maximum(self.space.block_sums(points[:, first:]), 1e-3)
        points[:, first:] /= sums
        logits, backward = differentiable(self.network)(points)
        logits = logits + self.shift
        pull = np.zeros_like(logits)
        for side, sign in ((wanted, 1), (~wanted, -1)):
            pull[np.arange(len(pull)), np.where(side, logits, -np.inf).argmax(axis=1)] = sign
        gradient = backward(pull)
        slots = gradient[:, first:]
        slots -= self.space.block_sums(slots * points[:, first:])
        slots /= sums
        return (logits * pull).sum(axis=1), gradient


def balanced(classes: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Draw the positions of `count` rows, so that each decided class gets an equal share."""
    weights = np.where(classes == REFUSED, 1e-9, 1 / np.bincount(classes + 1)[classes + 1])
    drawn = rng.choice(len(classes), count, p=weights / weights.sum())
    return drawn[np.argsort(classes[drawn], kind="stable")]


def trimmed(profile: Profile, rows: Floats) -> Profile:
    """Return the profile with the ranges and scales of `rows`, ignoring their extremes."""
    rows = np.where(np.isnan(rows), profile.centre, rows)
    low, high = np.quantile(rows, [_TAIL, 1 - _TAIL], axis=0)
    # A column that is mostly one value has nothing but extremes.
    varied = high - low > LEAST_SCALE
    low, high = np.where(varied, low, profile.low), np.where(varied, high, profile.high)
    rows = rows.clip(low, high)
    centre = np.where(varied, rows.mean(axis=0), profile.centre)
    spread = np.where(varied, rows.std(axis=0), profile.spread)
    return replace(profile, low=low, high=high, centre=centre, spread=spread)


def sample_synthetic(
    training: Training, space: Relaxation, count: int, blend: bool = False
) -> Floats:
    """Sample synthetic rows, each column independently: from one class, or from its range.

    With `blend`, numbers are drawn between those of the training rows, so they may be handed out.
    """
    rng, profile = training.rng, space.layout.profile
    drawn = balanced(training.predictions.classes, count, rng)
    rows = space.fold(training.compiled.without_codes(training.values[drawn]))
    classes = training.predictions.classes[drawn]
    parts = (rows[classes == each] for each in np.unique(classes))
    rows = np.vstack(
        [rng.permuted(_blended(part, profile, rng) if blend else part, axis=0) for part in parts]
    )
    anywhere = rng.uniform(profile.low, profile.high, rows.shape)
    for j, levels in profile.levels.items():
        anywhere[:, j] = rng.integers(len(levels), size=count) if len(levels) else np.nan
    anywhere[:, np.isnan(rows).all(axis=0)] = np.nan
    # Most rows stay like their class, and some stray far from the data.
    is_uniform = np.isnan(rows) | (rng.random(rows.shape) < rng.random((count, 1)) ** 6)
    perturbed = rows + 0.05 * rng.random(rows.shape) * (anywhere - rows)
    rows = np.where(is_uniform, anywhere, np.where(profile.schema.categorical, rows, perturbed))
    return training.compiled.rounded(space.unfold(rows))


def _blended(rows: Floats, profile: Profile, rng: np.random.Generator) -> Floats:
    """Replace each number with one drawn between it and a slightly larger one of its column."""
    rows = np.sort(rows, axis=0)
    larger = rows[np.minimum(np.arange(len(rows)) + 1 + len(rows) // 32, len(rows) - 1)]
    between = rows + rng.random(rows.shape) * (larger - rows)
    return np.where(profile.schema.categorical, rows, between)


def _distilled(training: Training, space: Relaxation, rows: Floats, shift: Floats) -> Layers:
    """Fit a network to the model's logits at real rows, mixtures of them and synthetic rows."""
    from counterleak.nets.fitting import Fitter, decaying

    rng = training.rng
    inputs = [rows, sample_synthetic(training, space, _ROWS)]
    for _ in range(2):
        swapped = rng.random(rows.shape) < rng.random((len(rows), 1))
        inputs.append(np.where(swapped[:, training.compiled.leaders], rng.permutation(rows), rows))
    values = np.vstack(inputs)
    answers: Predictions = training.predict(values)
    logits = np.log(np.nan_to_num(answers.probabilities) * np.exp(shift) + 1e-4)
    logits -= logits.mean(axis=1, keepdims=True)
    scored = np.flatnonzero(answers.classes != REFUSED)

    def examples(count: int) -> tuple[Floats, Floats]:
        drawn = rng.choice(scored, count)
        return space.points(values[drawn]), logits[drawn]

    layers = Layers.initial((space.layout.size, *_HIDDEN, logits.shape[1]), "gelu", rng)
    # An input that the examples hardly vary should not steer the search.
    layers.weights[0][:] *= 0.1
    return Fitter(layers, "squared", examples).run(decaying(_RATE, _STEPS))
