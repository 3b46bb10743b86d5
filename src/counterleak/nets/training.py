"""Train many small students as one vectorised JAX program. Imported on first use.

The loss is that of knowledge distillation (extraction paper, equations 2 to 4): alpha times the
cross-entropy with the decided class, plus 1 - alpha times a divergence from the teacher's softened
probabilities. An alpha of 1 is ordinary supervised training.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from counterleak.core.parallel import chunks, map_threads
from counterleak.core.types import Floats, Ints
from counterleak.nets.compilation import jit
from counterleak.nets.network import Network

# Students go in groups of one size, which stay in the cache and share one compiled program.
_GROUP = 10
_CLAMP = 0.5


class Examples(NamedTuple):
    numbers: Any
    slots: Any
    classes: Any
    probabilities: Any
    is_counterfactual: Any


class Losses(NamedTuple):
    """One value of each per student."""

    alpha: Any
    temperature: Any
    # Jensen-Shannon if true, else Kullback-Leibler.
    symmetric: Any
    # Whether a counterfactual only has to reach the boundary (Dissanayake and Dutta, 2024).
    clamps: Any


def train_stack(
    stack: Network, examples: Examples, losses: Losses, batches: Ints, rates: Floats
) -> Network:
    """Take one Adam step per rate. `batches[n, s]` lists student n's examples in step s."""
    size = 2 ** max(len(examples.classes) - 1, 1).bit_length()
    pool = jax.device_put(
        jax.tree.map(lambda part: np.resize(part, (size, *part.shape[1:])), examples)
    )

    def train(part: slice) -> Any:
        members = np.resize(np.arange(part.start, part.stop), _GROUP)
        group = jax.tree.map(lambda each: each[members], (stack, losses, batches))
        return jax.device_get(_run(*group, pool, rates.astype(np.float32)))

    first, *others = chunks(len(batches), _GROUP)
    # The first call compiles, which two threads would both do.
    groups = [train(first), *map_threads(train, others)]
    trained: Network = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(batches)], *groups)
    return trained


def _loss(network: Network, batch: Examples, settings: Losses) -> Any:
    logits = network.logits(batch.numbers, network.table[batch.slots].sum(1))
    decided = jax.nn.one_hot(batch.classes, logits.shape[1])
    log_own = (decided * jax.nn.log_softmax(logits)).sum(1)
    short = jnp.minimum(log_own, np.log(_CLAMP))
    clamped = -_CLAMP * short - (1 - _CLAMP) * jnp.log1p(-jnp.exp(short))
    hard = jnp.where(settings.clamps & batch.is_counterfactual, clamped, -log_own)

    log_student = jax.nn.log_softmax(logits / settings.temperature)
    log_teacher = jax.nn.log_softmax(jnp.log(batch.probabilities + 1e-12) / settings.temperature)
    student, teacher = jnp.exp(log_student), jnp.exp(log_teacher)
    log_mixture = jnp.log((student + teacher) / 2 + 1e-12)
    symmetric = (student * (log_student - log_mixture) + teacher * (log_teacher - log_mixture)) / 2
    soft = jnp.where(settings.symmetric, symmetric, teacher * (log_teacher - log_student)).sum(1)
    # Softening shrinks the gradient by the temperature's square (Hinton et al., 2015).
    return (settings.alpha * hard + (1 - settings.alpha) * settings.temperature**2 * soft).mean()


def _train_one(
    network: Network, settings: Losses, batches: Any, examples: Examples, rates: Any
) -> Any:
    adam = optax.scale_by_adam()

    def step(state: Any, batch: Any) -> tuple[Any, None]:
        (network, moments), (rows, rate) = state, batch
        gradient = jax.grad(_loss)(network, jax.tree.map(lambda a: a[rows], examples), settings)
        direction, moments = adam.update(gradient, moments)
        return (jax.tree.map(lambda w, d: w - rate * d, network, direction), moments), None

    return jax.lax.scan(step, (network, adam.init(network)), (batches, rates))[0][0]


_run = jit(jax.vmap(_train_one, in_axes=(0, 0, 0, None, None)))
