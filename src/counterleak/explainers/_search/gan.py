"""Train CounteRGAN's residual generator against its discriminator. Imported on first use.

The layers are those of the extraction paper, section 6.2.3. A one-hot block passes through an
argmax with a straight-through gradient, so the discriminator never wins by spotting a fraction.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.nets.compilation import finished, jit
from counterleak.nets.fitting import BATCH, adam_step, decaying, fresh_state
from counterleak.nets.layers import Layers, padded_width, to_width
from counterleak.privacy.dp_sgd import clipped_sum, draw_round, noise_for, with_gradient
from counterleak.privacy.results import Spend

# How far a category's residual must lead to displace the query's own.
INERTIA = 3.0

_GENERATOR, _DISCRIMINATOR = (64, 48, 32), (32, 16)
_GENERATOR_RATE, _DISCRIMINATOR_RATE, _MOMENTUM = 3e-3, 1e-3, 0.5
_DROPOUT = 0.2
_ROUND = 50


class GanTrainingSet(NamedTuple):
    """The training data of one generator. Each array of rows has the same length."""

    # Rows to be moved, with the box that each must stay in, and rows as they should end up.
    sources: Floats
    low: Floats
    high: Floats
    real: Floats
    # For each input, its one-hot block, or -1 for a number.
    blocks: Ints
    # With a classifier, the generator also pays for missing the class that `wanted` marks.
    classifier: Layers | None
    wanted: Bools
    proximity: float
    # The price of moving each input, relative to that of a typical one.
    prices: Floats


class PrivateRows(NamedTuple):
    """Real rows that only DP-SGD may read. They replace those of a `GanTrainingSet`."""

    size: int
    points_at: Callable[[Ints], Floats]
    spend: Spend
    divisor: float


def whole_rounds(steps: int) -> int:
    """Round `steps` up to the number that is run. The extra steps change no weight."""
    return -(-steps // _ROUND) * _ROUND


def train_generator(
    data: GanTrainingSet,
    steps: int,
    rng: np.random.Generator,
    noise: float | None = None,
    private_rows: PrivateRows | None = None,
    batch: int = BATCH,
) -> Layers:
    """Train a generator against a discriminator, and return it.

    With `noise`, the generator's gradients are clipped and get that much noise. With
    `private_rows`, the discriminator is trained by DP-SGD.
    """
    count, size = data.sources.shape
    width = padded_width(size)
    data = data._replace(
        sources=to_width(data.sources, width),
        low=to_width(data.low, width),
        high=to_width(data.high, width),
        real=to_width(data.real, width),
        blocks=np.pad(data.blocks, (0, width - size), constant_values=-1).astype(np.int32),
        prices=np.pad(data.prices, (0, width - size), constant_values=1).astype(np.float32),
        classifier=data.classifier and data.classifier.resized(width),
    )
    generator = Layers.initial((size, *_GENERATOR, size), "relu", rng)
    # A last layer of zeros makes the generator start with no change to any row.
    generator = replace(generator, weights=(*generator.weights[:-1], generator.weights[-1] * 0))
    discriminator = Layers.initial((size, *_DISCRIMINATOR, 1), "relu", rng)
    state = fresh_state(generator.resized(width, width)), fresh_state(discriminator.resized(width))
    data = jax.device_put(data)
    decays = np.pad(decaying(1.0, steps), (0, whole_rounds(steps) - steps)).astype(np.float32)
    for decay in decays.reshape(-1, _ROUND):
        batches = rng.integers(count, size=(_ROUND, 2, batch), dtype=np.int32)
        kept = rng.random((_ROUND, 2 * batch, sum(_DISCRIMINATOR)), np.float32) > _DROPOUT
        gradient_noise = None if noise is None else noise_for(state[0][0], noise, _ROUND, rng)
        private = None
        if private_rows is not None:
            real_count, points_at, spend, divisor = private_rows
            drawn = draw_round(real_count, points_at, spend, state[1][0], _ROUND)
            drawn = drawn._replace(rows=to_width(drawn.rows, width))
            private = drawn, np.full(_ROUND, divisor, np.float32)
        state = _run(finished(state), data, (batches, kept, decay, gradient_noise, private))
    trained: Layers = jax.device_get(state[0][0])
    return trained.resized(size, size)


def _moved(residual: Any, sources: Any, low: Any, high: Any, blocks: Any) -> Any:
    """Apply the residual to the source rows, keeping them in their box and one-hot."""
    scores = jnp.where(high > 0, INERTIA * sources + residual, -1e4).T
    # Numbers share the segment 0, whose result is not used.
    segments, count = blocks + 1, len(blocks) + 1
    top = jax.ops.segment_max(jax.lax.stop_gradient(scores), segments, count)[segments]
    odds = jnp.exp(scores - top)
    soft = odds / jax.ops.segment_sum(odds, segments, count)[segments]
    one_hot = soft + jax.lax.stop_gradient((scores == top) - soft)
    return jnp.where(blocks < 0, jnp.clip(sources + residual, low, high), one_hot.T)


def _log_odds(discriminator: Layers, rows: Any, kept: Any) -> Any:
    """Return the log-odds that each row is real, with dropout after each hidden layer."""
    masks = jnp.split(kept / (1 - _DROPOUT), [_DISCRIMINATOR[0]], axis=1)
    for weights, biases, mask in zip(discriminator.weights, discriminator.biases, masks):  # noqa: B905
        rows = jax.nn.relu(rows @ weights + biases) * mask
    return (rows @ discriminator.weights[-1] + discriminator.biases[-1])[:, 0]


@jit
def _run(state: Any, data: GanTrainingSet, batches: Any) -> Any:
    """Take one round of training steps for both networks."""

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (gen_state, disc_state), ((picked, shown), kept, decay, gradient_noise, private) = (
            state,
            batch,
        )
        sources, real = data.sources[picked], data.real[shown]
        box, size = (data.low[picked], data.high[picked], data.blocks), len(picked)

        def row_losses(residual: Any) -> Any:
            made = _moved(residual, sources, *box)
            loss = jax.nn.softplus(-_log_odds(disc_state[0], made, kept[:size]))
            # A changed category moves two slots, and counts 1.
            change = (made - sources) * jnp.where(data.blocks < 0, 1.0, 0.5) * data.prices
            loss += data.proximity * jnp.abs(change).sum(axis=1)
            if data.classifier is not None:
                logits = jax.nn.log_softmax(data.classifier(made, jnp))
                loss -= 2 * (logits * data.wanted).sum(axis=1)
            return loss

        def generator_loss(generator: Layers) -> Any:
            if gradient_noise is None:
                return row_losses(generator(sources, jnp)).mean()
            total = clipped_sum(gen_state[0], sources, row_losses) + gradient_noise
            return with_gradient(total / size)(generator)

        def discriminator_loss(discriminator: Layers) -> Any:
            fakes = _moved(gen_state[0](sources, jnp), sources, *box)
            if private is None:
                log_odds = _log_odds(discriminator, jnp.concatenate([fakes, real]), kept)
                made, true = jnp.split(log_odds, 2)
                return (jax.nn.softplus(made) + jax.nn.softplus(-true)).mean()
            (rows, present, noise), divisor = private
            on_real = clipped_sum(disc_state[0], rows, lambda odds: jax.nn.softplus(-odds), present)
            # The fakes need no noise. They are clipped too, or they would outweigh the real rows.
            on_fakes = clipped_sum(disc_state[0], fakes, jax.nn.softplus)
            return with_gradient((on_real + noise) / divisor + on_fakes / size)(discriminator)

        return (
            adam_step(gen_state, generator_loss, _GENERATOR_RATE * decay, _MOMENTUM),
            adam_step(disc_state, discriminator_loss, _DISCRIMINATOR_RATE * decay, _MOMENTUM),
        ), None

    return jax.lax.scan(step, state, batches)[0]
