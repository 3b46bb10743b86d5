"""DP-SGD for dense networks (Abadi et al., 2016). Imported on first use.

Each example's gradient is clipped to a norm of 1, the sum gets Gaussian noise, and the divisor is
fixed beforehand. A dense layer's gradient for one example is an outer product, so its norm is a
product of two norms, and no per-example gradient is ever built.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from counterleak.core.types import Floats, Ints
from counterleak.nets.compilation import finished, jit
from counterleak.nets.fitting import adam_step, decaying, fresh_state
from counterleak.nets.layers import ACTIVATIONS, Layers, padded_width, to_width
from counterleak.privacy.results import Spend

ROUND = 25


class Drawn(NamedTuple):
    """The batches of one round. Each step has zero-padded rows, a mask of real ones, and noise."""

    rows: Any
    present: Any
    noise: Any


def draw_round(
    count: int, rows_at: Callable[[Ints], Floats], spend: Spend, layers: Layers, steps: int = ROUND
) -> Drawn:
    """Draw batches by Poisson sampling, as the accountant assumes. The seed has no effect."""
    rng = np.random.default_rng()
    sizes = rng.binomial(count, spend.sampling_rate, steps)
    usual = count * spend.sampling_rate
    # Pad generously, so that nearly every round has the same shape and needs no recompiling.
    capacity = 64 * int(max(sizes.max(), usual + 5 * usual**0.5) // 64 + 1)
    present = np.arange(capacity) < sizes[:, None]
    found = rows_at(np.concatenate([rng.choice(count, size, replace=False) for size in sizes]))
    rows = np.zeros((steps, capacity, found.shape[1]), np.float32)
    rows[present] = found
    return Drawn(rows, present, noise_for(layers, spend.noise_multiplier, steps, rng))


def noise_for(layers: Layers, multiplier: float, steps: int, rng: np.random.Generator) -> Floats:
    """Draw Gaussian noise for every parameter of `layers`, for each of `steps` steps."""
    size = sum(each.size for each in (*layers.weights, *layers.biases))
    return np.asarray(np.float32(multiplier) * rng.standard_normal((steps, size), np.float32))


def clipped_sum(
    layers: Layers, inputs: Any, losses: Callable[[Any], Any], present: Any = True
) -> Any:
    """Return the flat sum of the clipped gradients. `losses` gives one loss per output row."""
    activate = ACTIVATIONS[layers.activation][0]

    def run(offsets: list[Any]) -> tuple[Any, list[Any]]:
        seen = [inputs]
        for weights, biases, offset in zip(layers.weights, layers.biases, offsets, strict=True):
            outputs = seen[-1] @ weights + biases + offset
            seen.append(activate(outputs, jnp))
        return losses(outputs).sum(), seen[:-1]

    zeros = [jnp.zeros((len(inputs), len(biases))) for biases in layers.biases]
    gradients, seen = jax.grad(run, has_aux=True)(zeros)
    squares = sum(((a**2).sum(1) + 1) * (s**2).sum(1) for a, s in zip(seen, gradients, strict=True))
    # A row that overflows counts for nothing. As NaN it would show in every weight.
    usable = (present & jnp.isfinite(squares))[:, None]
    gradients = [
        jnp.where(usable, s / jnp.sqrt(jnp.maximum(squares, 1))[:, None], 0) for s in gradients
    ]
    weights = tuple(jnp.where(usable, a, 0).T @ s for a, s in zip(seen, gradients, strict=True))
    return ravel_pytree(
        replace(layers, weights=weights, biases=tuple(s.sum(0) for s in gradients))
    )[0]


def with_gradient(gradient: Any) -> Callable[[Layers], Any]:
    """Return a loss that has the given flat gradient everywhere."""
    return lambda layers: ravel_pytree(layers)[0] @ gradient


def fit_privately(
    layers: Layers,
    count: int,
    examples: Callable[[Ints], tuple[Floats, Floats]],
    spend: Spend,
    divisor: float,
    rate: float,
) -> Layers:
    """Train a classifier. `examples` gives inputs and one-hot classes for positions in `count`."""
    size = len(layers.weights[0])
    width = padded_width(size)
    state = fresh_state(layers.resized(width))

    def rows_at(positions: Ints) -> Floats:
        inputs, classes = examples(positions)
        return np.hstack([to_width(inputs, width), classes])

    for rates in decaying(rate, spend.steps).astype(np.float32).reshape(-1, ROUND):
        state = finished(state)
        state = _run(state, draw_round(count, rows_at, spend, state[0]), rates, np.float32(divisor))
    fitted: Layers = jax.device_get(state[0])
    return fitted.resized(size)


@jit
def _run(state: Any, drawn: Drawn, rates: Any, divisor: Any) -> Any:
    """Take one round of DP-SGD steps."""

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (rows, present, noise), rate = batch
        inputs, classes = jnp.split(rows, [len(state[0].weights[0])], axis=1)
        total = clipped_sum(
            state[0], inputs, lambda logits: optax.softmax_cross_entropy(logits, classes), present
        )
        return adam_step(state, with_gradient((total + noise) / divisor), rate), None

    return jax.lax.scan(step, state, (drawn, rates))[0]
