"""Train a plain GAN as one JAX program. Imported on first use."""

from typing import Any

import jax
import jax.numpy as jnp

from counterleak.core.types import Floats
from counterleak.nets.compilation import jit
from counterleak.nets.fitting import adam_step, fresh_state
from counterleak.nets.layers import Layers

_RATE, _MOMENTUM = 2e-3, 0.5


def train_discriminator(
    generator: Layers, discriminator: Layers, noise: Floats, real: Floats, decoys: Floats
) -> Layers:
    """One step per batch (axis 0). `decoys` count as fakes, beside the generator's rows."""
    states = fresh_state(generator), fresh_state(discriminator)
    trained: Layers = jax.device_get(_run(states, (noise, real, decoys)))
    return trained


def _step(states: Any, batch: Any) -> tuple[Any, None]:
    (generator, _), (discriminator, _) = states
    noise, real, decoys = batch
    fakes = jnp.concatenate([generator(noise, jnp), decoys])

    def seen_through(layers: Layers) -> Any:
        return jax.nn.softplus(-discriminator(layers(noise, jnp), jnp)).mean()

    def fooled(layers: Layers) -> Any:
        return (
            jax.nn.softplus(-layers(real, jnp)).mean() + jax.nn.softplus(layers(fakes, jnp)).mean()
        )

    pairs = zip(states, (seen_through, fooled), strict=True)
    return tuple(adam_step(state, loss, _RATE, _MOMENTUM) for state, loss in pairs), None


_run = jit(lambda states, batches: jax.lax.scan(_step, states, batches)[0][1][0])
