"""Fit one dense network with Adam. Import this lazily, as JAX loads slowly.

Examples arrive in rounds of a fixed size and widths are padded, so that one compiled program serves
tables of any length and of any similar width.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
import optax

from counterleak.core.types import Floats
from counterleak.nets.compilation import finished, jit
from counterleak.nets.layers import Layers, padded_width, to_width

jax.tree_util.register_dataclass(Layers, ["weights", "biases"], ["activation"])

Loss = Literal["cross-entropy", "squared"]
# Draws that many examples: their inputs, and their class probabilities or wanted outputs.
Examples = Callable[[int], tuple[Floats, Floats]]

ROUND = 20
BATCH = 128


class Fitter:
    """Train a network on examples that are drawn on demand. Each `run` continues the last."""

    def __init__(self, layers: Layers, loss: Loss, examples: Examples) -> None:
        self._loss, self._examples = loss, examples
        self._shape = inputs, outputs = len(layers.weights[0]), len(layers.biases[-1])
        # An idle output would take a share of a softmax, so only a regression's are padded.
        self._padded = padded_width(inputs), padded_width(outputs) if loss == "squared" else outputs
        self._state = fresh_state(layers.resized(*self._padded))

    def run(self, rates: Floats) -> Layers:
        """Take one step per learning rate. The number of rates must be a multiple of `ROUND`."""
        for some in rates.astype(np.float32).reshape(-1, ROUND):
            drawn = zip(self._examples(ROUND * BATCH), self._padded, strict=True)
            batches = [to_width(part, width).reshape(ROUND, BATCH, width) for part, width in drawn]
            self._state = _run(finished(self._state), *batches, some, loss=self._loss)
        layers: Layers = jax.device_get(self._state[0])
        return layers.resized(*self._shape)


def decaying(peak: float, steps: int) -> Floats:
    """Return learning rates that fall from `peak` to zero on a cosine schedule."""
    return np.asarray(peak * (1 + np.cos(np.linspace(0, np.pi, steps))) / 2)


def fresh_state(layers: Layers) -> tuple[Layers, Any]:
    """Return the network with Adam's initial state, without compiling anything."""
    zeros = replace(
        layers,
        weights=tuple(map(np.zeros_like, layers.weights)),
        biases=tuple(map(np.zeros_like, layers.biases)),
    )
    return layers, optax.ScaleByAdamState(np.zeros((), np.int32), zeros, zeros)


def adam_step(state: Any, loss: Callable[[Layers], Any], rate: Any, momentum: float = 0.9) -> Any:
    """Return the network and Adam's state after one step on `loss`."""
    layers, moments = state
    direction, moments = optax.scale_by_adam(momentum).update(jax.grad(loss)(layers), moments)
    return jax.tree.map(lambda w, d: w - rate * d, layers, direction), moments


def _train(state: Any, inputs: Any, targets: Any, rates: Any, loss: Loss) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        inputs, targets, rate = batch

        def mean_loss(layers: Layers) -> Any:
            outputs = layers(inputs, jnp)
            if loss == "squared":
                return jnp.square(outputs - targets).sum(axis=1).mean()
            return optax.softmax_cross_entropy(outputs, targets).mean()

        return adam_step(state, mean_loss, rate), None

    return jax.lax.scan(step, state, (inputs, targets, rates))[0]


_run = jit(_train, "loss")
