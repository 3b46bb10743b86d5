"""Train a plain GAN as one JAX program. Imported on first use."""

from typing import Any

import jax
import jax.numpy as jnp
import optax

import counterleak.nets.training  # noqa: F401 (sets up the compile cache)
from counterleak.core.types import Floats
from counterleak.nets.network import Network

_OPTIMISER = optax.adam(2e-3, b1=0.5)


def train_discriminator(
    generator: Network, discriminator: Network, noise: Floats, real: Floats, decoys: Floats
) -> Network:
    """One step per batch (axis 0). `decoys` count as fakes, beside the generator's rows."""
    trained: Network = jax.device_get(_train((generator, discriminator), (noise, real, decoys)))
    return trained


def _losses(networks: Any, noise: Any, real: Any, decoys: Any) -> Any:
    """Each network's own loss, with the other held still, so that one gradient serves both."""
    generator, discriminator = networks
    made = generator.logits(noise, 0.0)
    fakes = jnp.concatenate([jax.lax.stop_gradient(made), decoys])
    return (
        jax.nn.softplus(-discriminator.logits(real, 0.0)).mean()
        + jax.nn.softplus(discriminator.logits(fakes, 0.0)).mean()
        + jax.nn.softplus(-jax.lax.stop_gradient(discriminator).logits(made, 0.0)).mean()
    )


@jax.jit
def _train(networks: Any, batches: Any) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        networks, moments = state
        updates, moments = _OPTIMISER.update(jax.grad(_losses)(networks, *batch), moments)
        return (optax.apply_updates(networks, updates), moments), None

    (networks, _), _ = jax.lax.scan(step, (networks, _OPTIMISER.init(networks)), batches)
    return networks[1]
