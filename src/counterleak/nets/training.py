"""Train a stack of networks as one vectorised JAX program. Imported on first use.

The loss is that of knowledge distillation (extraction paper, equations 3 and 4): alpha times the
cross-entropy with the decided class, plus 1 - alpha times the Jensen-Shannon divergence from the
teacher's probabilities. An alpha of 1 is ordinary supervised training.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from counterleak.core.features import Features
from counterleak.core.types import Floats, Ints
from counterleak.nets.compilation import jit
from counterleak.nets.network import Network


class _Examples(NamedTuple):
    numbers: Any
    slots: Any
    classes: Any
    probabilities: Any


class Trainer:
    """Holds a stack, its optimiser's state and one pool of examples that the networks draw from."""

    def __init__(
        self,
        stack: Network,
        features: Features,
        classes: Ints,
        probabilities: Floats,
        alphas: Floats,
    ) -> None:
        self._examples = jax.device_put(
            _Examples(
                features.numbers,
                features.slots,
                classes.astype(np.int32),
                probabilities.astype(np.float32),
            )
        )
        self._alphas = alphas.astype(np.float32)
        zeros = jax.tree.map(np.zeros_like, stack)
        self._state = (stack, optax.ScaleByAdamState(np.zeros(len(alphas), np.int32), zeros, zeros))

    def run(self, batches: Ints, rates: Floats | float) -> Network:
        """Take one Adam step per rate. `batches[n, s]` lists network n's examples in step s."""
        rates = np.broadcast_to(rates, batches.shape[1]).astype(np.float32)
        self._state = _run(
            self._state, batches.astype(np.int32), self._alphas, self._examples, rates
        )
        stack: Network = jax.device_get(self._state[0])
        return stack


def _loss(network: Network, batch: _Examples, alpha: Any) -> Any:
    log_student = jax.nn.log_softmax(
        network.logits(batch.numbers, network.table[batch.slots].sum(1))
    )
    cross_entropy = -(jax.nn.one_hot(batch.classes, log_student.shape[1]) * log_student).sum(1)
    student, teacher = jnp.exp(log_student), batch.probabilities
    log_mixture = jnp.log((student + teacher) / 2 + 1e-12)
    divergence = student * (log_student - log_mixture)
    divergence += teacher * (jnp.log(teacher + 1e-12) - log_mixture)
    return (alpha * cross_entropy + (1 - alpha) * divergence.sum(1) / 2).mean()


def _train_one(state: Any, batches: Any, alpha: Any, examples: _Examples, rates: Any) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (network, moments), (rows, rate) = state, batch
        gradient = jax.grad(_loss)(network, jax.tree.map(lambda a: a[rows], examples), alpha)
        direction, moments = optax.scale_by_adam().update(gradient, moments)
        return (jax.tree.map(lambda w, d: w - rate * d, network, direction), moments), None

    return jax.lax.scan(step, state, (batches, rates))[0]


_run = jit(jax.vmap(_train_one, in_axes=(0, 0, 0, None, None)))
