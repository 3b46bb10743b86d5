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
    """What one generator learns from. Each array of rows has the same length."""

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


class Secret(NamedTuple):
    """Real rows that only DP-SGD may read. They take the place of a lesson's."""

    size: int
    points_at: Callable[[Ints], Floats]
    spend: Spend
    divisor: float


def whole_rounds(steps: int) -> int:
    """The steps that are run when this many are asked for. Those beyond it move no weight."""
    return -(-steps // _ROUND) * _ROUND


def train_generator(
    lesson: GanTrainingSet,
    steps: int,
    rng: np.random.Generator,
    noise: float | None = None,
    secret: Secret | None = None,
    batch: int = BATCH,
) -> Layers:
    """With `noise`, the generator's gradients are clipped, and get that much of it."""
    count, size = lesson.sources.shape
    width = padded_width(size)
    lesson = lesson._replace(
        sources=to_width(lesson.sources, width),
        low=to_width(lesson.low, width),
        high=to_width(lesson.high, width),
        real=to_width(lesson.real, width),
        blocks=np.pad(lesson.blocks, (0, width - size), constant_values=-1).astype(np.int32),
        classifier=lesson.classifier and lesson.classifier.resized(width),
    )
    generator = Layers.initial((size, *_GENERATOR, size), "relu", rng)
    # It starts as the identity, and moves only what pays.
    generator = replace(generator, weights=(*generator.weights[:-1], generator.weights[-1] * 0))
    discriminator = Layers.initial((size, *_DISCRIMINATOR, 1), "relu", rng)
    state = fresh_state(generator.resized(width, width)), fresh_state(discriminator.resized(width))
    lesson = jax.device_put(lesson)
    decays = np.pad(decaying(1.0, steps), (0, whole_rounds(steps) - steps))
    for decay in decays.reshape(-1, _ROUND):
        batches = rng.integers(count, size=(_ROUND, 2, batch), dtype=np.int32)
        kept = rng.random((_ROUND, 2 * batch, sum(_DISCRIMINATOR)), np.float32) > _DROPOUT
        jitter = None if noise is None else noise_for(state[0][0], noise, _ROUND, rng)
        private = None
        if secret is not None:
            drawn = draw_round(secret.size, secret.points_at, secret.spend, state[1][0], _ROUND)
            private = (
                drawn._replace(rows=to_width(drawn.rows, width)),
                np.full(_ROUND, secret.divisor, np.float32),
            )
        state = _run(
            finished(state), lesson, (batches, kept, decay.astype(np.float32), jitter, private)
        )
    trained: Layers = jax.device_get(state[0][0])
    return trained.resized(size, size)


def _moved(residual: Any, sources: Any, low: Any, high: Any, blocks: Any) -> Any:
    scores = jnp.where(high > 0, INERTIA * sources + residual, -1e4).T
    # Numbers share the segment 0, whose result is not used.
    segments, count = blocks + 1, len(blocks) + 1
    top = jax.ops.segment_max(jax.lax.stop_gradient(scores), segments, count)[segments]
    odds = jnp.exp(scores - top)
    soft = odds / jax.ops.segment_sum(odds, segments, count)[segments]
    one_hot = soft + jax.lax.stop_gradient((scores == top) - soft)
    return jnp.where(blocks < 0, jnp.clip(sources + residual, low, high), one_hot.T)


def _credence(discriminator: Layers, rows: Any, kept: Any) -> Any:
    """The log-odds that each row is real, with dropout after each hidden layer."""
    masks = jnp.split(kept / (1 - _DROPOUT), [_DISCRIMINATOR[0]], axis=1)
    for weights, biases, mask in zip(discriminator.weights, discriminator.biases, masks):  # noqa: B905
        rows = jax.nn.relu(rows @ weights + biases) * mask
    return (rows @ discriminator.weights[-1] + discriminator.biases[-1])[:, 0]


def _train(state: Any, lesson: GanTrainingSet, batches: Any) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (maker, critic), ((picked, shown), kept, decay, jitter, private) = state, batch
        sources, real = lesson.sources[picked], lesson.real[shown]
        box, size = (lesson.low[picked], lesson.high[picked], lesson.blocks), len(picked)

        def maker_losses(residual: Any) -> Any:
            made = _moved(residual, sources, *box)
            loss = jax.nn.softplus(-_credence(critic[0], made, kept[:size]))
            # A changed category moves two slots, and counts 1.
            change = (made - sources) * jnp.where(lesson.blocks < 0, 1.0, 0.5)
            loss += lesson.proximity * jnp.abs(change).sum(axis=1)
            if lesson.classifier is not None:
                logits = jax.nn.log_softmax(lesson.classifier(made, jnp))
                loss -= 2 * (logits * lesson.wanted).sum(axis=1)
            return loss

        def maker_loss(generator: Layers) -> Any:
            if jitter is None:
                return maker_losses(generator(sources, jnp)).mean()
            return with_gradient((clipped_sum(maker[0], sources, maker_losses) + jitter) / size)(
                generator
            )

        def critic_loss(discriminator: Layers) -> Any:
            fakes = _moved(maker[0](sources, jnp), sources, *box)
            if private is None:
                made, true = jnp.split(
                    _credence(discriminator, jnp.concatenate([fakes, real]), kept), 2
                )
                return (jax.nn.softplus(made) + jax.nn.softplus(-true)).mean()
            (rows, present, noise), divisor = private
            on_real = clipped_sum(critic[0], rows, lambda odds: jax.nn.softplus(-odds), present)
            # The fakes need no noise. They are clipped too, or they would outweigh the real rows.
            on_fakes = clipped_sum(critic[0], fakes, jax.nn.softplus)
            return with_gradient((on_real + noise) / divisor + on_fakes / size)(discriminator)

        return (
            adam_step(maker, maker_loss, _GENERATOR_RATE * decay, _MOMENTUM),
            adam_step(critic, critic_loss, _DISCRIMINATOR_RATE * decay, _MOMENTUM),
        ), None

    return jax.lax.scan(step, state, batches)[0]


_run = jit(_train)
