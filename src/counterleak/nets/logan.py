"""Train the GAN of the LOGAN attack. Import this lazily, as JAX loads slowly."""

from typing import Any

import jax
import jax.numpy as jnp

from counterleak.core.types import Floats
from counterleak.nets.compilation import jit
from counterleak.nets.fitting import adam_step, fresh_state
from counterleak.nets.layers import Layers

_RATE, _MOMENTUM = 2e-3, 0.5


def train_discriminator(
    generator: Layers, discriminator: Layers, noise: Floats, real: Floats, reference: Floats
) -> Layers:
    """Take one step per batch (axis 0). Both `reference` and generated rows count as fakes."""
    states = fresh_state(generator), fresh_state(discriminator)
    trained: Layers = jax.device_get(_run(states, (noise, real, reference)))
    return trained


def _step(states: Any, batch: Any) -> tuple[Any, None]:
    (generator, _), (discriminator, _) = states
    noise, real, reference = batch
    fakes = jnp.concatenate([generator(noise, jnp), reference])

    def generator_loss(layers: Layers) -> Any:
        return jax.nn.softplus(-discriminator(layers(noise, jnp), jnp)).mean()

    def discriminator_loss(layers: Layers) -> Any:
        return (
            jax.nn.softplus(-layers(real, jnp)).mean() + jax.nn.softplus(layers(fakes, jnp)).mean()
        )

    pairs = zip(states, (generator_loss, discriminator_loss), strict=True)
    return tuple(adam_step(state, loss, _RATE, _MOMENTUM) for state, loss in pairs), None


_run = jit(lambda states, batches: jax.lax.scan(_step, states, batches)[0][1][0])
