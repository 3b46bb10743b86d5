"""Rewrite a linear model or a neural network so that it reads encoded rows directly.

Scalers, imputers and encoders treat each column separately, and numbers linearly. So one pass of
trial rows through them reveals what each column adds to the network's first layer, whatever library
they come from. The result gives the model's own gradient, and its probabilities at a fraction of
the cost. It is used only if it agrees with the model on real rows and on distant ones.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from counterleak.core.encoding import Layout
from counterleak.core.profile import Profile
from counterleak.core.service import Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.builtin.network import NetworkClassifier
from counterleak.models.model import Model, NetworkWeights
from counterleak.nets.layers import Backward, Differentiable, Layers
from counterleak.search.walk import Steps

_CHECKED_ROWS = 128
_TOLERANCE = 1e-3
_MOST_TRIALS = 2_000


def extract_network(
    model: Model,
    layout: Layout,
    values: Floats,
    profile: Profile,
    unfold: Callable[[Floats], Floats] = lambda values: values,
) -> Layers | Differentiable | None:
    """Return a network from the inputs of `layout` to the model's logits, or None if none fits.

    `values` are training rows for `layout`, and `unfold` turns those into rows for `profile`.
    """
    if (network_weights := model.network_weights) is None:
        return None
    sample = values[:: 1 + len(values) // _CHECKED_ROWS]
    sample = sample[covered(layout, sample)]
    # A step that clips or bins its input may be linear wherever there are training rows.
    far = sample[:16].copy()
    far[:, layout.numeric] += np.outer(
        np.resize([2, -2], len(far)), layout.profile.span[layout.numeric]
    )
    sample = np.vstack([sample, far])
    try:
        with warnings.catch_warnings(action="ignore"):
            network = _probed(network_weights, layout, lambda rows: profile.decode(unfold(rows)))
            logits, backward = differentiable(network)(layout.dense(sample))
            backward(np.ones_like(logits))
            truth = model.predict_encoded(profile, unfold(sample)).probabilities
    except MemoryError:
        raise
    except Exception:
        # The user's steps refused a trial row or have no gradient, so they cannot be rewritten.
        return None
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    agrees = odds.shape == truth.shape and np.allclose(
        odds / odds.sum(axis=1, keepdims=True), truth, atol=_TOLERANCE
    )
    return network if len(sample) and agrees else None


@dataclass(frozen=True, eq=False, repr=False)
class FastPredictor:
    """Predict with the extracted network where it covers a row, and otherwise with the model."""

    model: Model
    network: NetworkClassifier

    @classmethod
    def of(cls, model: Model, profile: Profile, values: Floats) -> Self | None:
        """Build the predictor, or return None if no network can be extracted from the model."""
        if model.network_weights is None or not isinstance(model.network_weights.network, Layers):
            return None
        # Rarer categories are left to the model itself. Each of the others costs a trial row.
        total = sum(map(len, profile.levels.values()))
        layout = Layout(profile, total) if total <= _MOST_TRIALS else Layout(profile)
        layers = extract_network(model, layout, values, profile)
        return cls(model, NetworkClassifier(layout, layers)) if isinstance(layers, Layers) else None

    def predict_encoded(self, profile: Profile, values: Floats) -> Predictions:
        known = covered(self.network.layout, values)
        return self._completed(self.network(values), known, profile, values.__getitem__)

    def predict_steps(self, profile: Profile, steps: Steps) -> Predictions:
        """Score one-column steps by updating only that column's part of the first layer."""
        if steps.followers:
            return self.predict_encoded(profile, steps.candidates)
        network = self.network
        known = covered(network.layout, steps.rows) & covered(network.layout, steps.goals)
        probabilities = network.after_swaps(steps.rows, steps.goals, steps.row, steps.column)
        return self._completed(probabilities, known[steps.row], profile, steps.taken)

    def _completed(
        self, probabilities: Floats, known: Bools, profile: Profile, rows: Callable[[Ints], Floats]
    ) -> Predictions:
        """Decide the classes, and let the model score the rows that the network does not cover."""
        classes = self.model.rule.apply(probabilities, self.model.schema.classes)
        if len(others := np.flatnonzero(~known | ~np.isfinite(probabilities[:, 0]))):
            predictions = self.model.predict_encoded(profile, rows(others))
            classes[others], probabilities[others] = predictions.classes, predictions.probabilities
        return Predictions(classes, probabilities)


def differentiable(network: Layers | Differentiable) -> Differentiable:
    """Return the network as a function that gives its logits and its backward pass."""
    return network.with_backward if isinstance(network, Layers) else network


def covered(layout: Layout, values: Floats) -> Bools:
    """Mark the rows that hold only the kinds of value that the trial rows had."""
    untried = np.isnan(values) & ~layout.profile.has_missing
    if len(layout.categorical):
        codes = values[:, layout.categorical]
        untried[:, layout.categorical] |= (codes < 0) | (codes >= layout.known)
    return np.asarray(~untried.any(axis=1)) if untried.any() else np.ones(len(values), bool)


def _probed(
    network_weights: NetworkWeights, layout: Layout, decode: Callable[[Floats], pd.DataFrame]
) -> Layers | Differentiable:
    """Fold the model's preprocessing into its first layer, by passing trial rows through it."""
    profile, count = layout.profile, len(layout.numeric)
    base = np.where(profile.schema.categorical, 0.0, profile.low)
    base[layout.categorical[layout.known == 0]] = np.nan
    # One trial per input: a number at the top of its range, a missing value, or a category. The
    # slots that cannot be tried keep the base row's value.
    cells = [*(profile.low + profile.span)[layout.numeric], *np.full(len(layout.flagged), np.nan)]
    for j, known in zip(layout.categorical, layout.known, strict=True):
        cells += [*range(known), base[j], np.nan if profile.has_missing[j] else base[j]]
    trials = np.tile(base, (layout.size + 1, 1))
    trials[np.arange(layout.size), layout.columns] = cells

    network, inputs = network_weights.network, network_weights.inputs(decode(trials))
    if isinstance(network, Layers):
        inputs = inputs @ network.weights[0].astype(float) + network.biases[0]
    weights = np.asarray(inputs[:-1], float) - inputs[-1]
    weights[:count] *= (layout.spread / profile.span[layout.numeric])[:, None]
    # A missing number enters as its column's centre, with its flag set.
    origin = layout.dense(base[None])[0, :count, None] * weights[:count]
    weights[count : layout.first_slot] += origin[np.searchsorted(layout.numeric, layout.flagged)]
    first = weights.astype(np.float32), (inputs[-1] - origin.sum(axis=0)).astype(np.float32)
    if isinstance(network, Layers):
        return network.with_first(*first)

    def through_both(rows: Floats) -> tuple[Floats, Backward]:
        logits, backward = network(rows @ first[0] + first[1])
        return logits, lambda gradient: backward(gradient) @ first[0].T

    return through_both
