"""Train many small students in one vectorised program. Import this lazily, as JAX loads slowly.

The loss is that of knowledge distillation (extraction paper, equations 2 to 4): alpha times the
cross-entropy with the predicted class, plus 1 - alpha times a divergence from the teacher's
softened probabilities. An alpha of 1 is ordinary supervised training.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from counterleak.core.parallel import chunks, map_threads
from counterleak.core.types import Floats, Ints
from counterleak.nets.compilation import jit
from counterleak.nets.fitting import adam_step
from counterleak.nets.layers import Layers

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
    """The settings of the loss, with one value of each per student."""

    alpha: Any
    temperature: Any
    # Jensen-Shannon if true, else Kullback-Leibler.
    symmetric: Any
    # Whether a counterfactual only has to reach the boundary (Dissanayake and Dutta, 2024).
    clamps: Any


def train_stack(
    stack: Layers, examples: Examples, losses: Losses, batches: Ints, rates: Floats
) -> Layers:
    """Take one Adam step per rate. `batches[n, s]` lists student n's examples in step s.

    Every array of `stack` has a leading axis, with one entry per student.
    """
    size = 2 ** max(len(examples.classes) - 1, 1).bit_length()
    padded = jax.device_put(
        jax.tree.map(lambda part: np.resize(part, (size, *part.shape[1:])), examples)
    )

    def train(part: slice) -> Any:
        students = np.resize(np.arange(part.start, part.stop), _GROUP)
        group = jax.tree.map(lambda each: each[students], (stack, losses, batches))
        return jax.device_get(_run(*group, padded, rates.astype(np.float32)))

    first, *others = chunks(len(batches), _GROUP)
    # The first call compiles, which two threads would both do.
    groups = [train(first), *map_threads(train, others)]
    trained: Layers = jax.tree.map(lambda *parts: np.concatenate(parts)[: len(batches)], *groups)
    return trained


def _loss(network: Layers, batch: Examples, settings: Losses) -> Any:
    # The first layer's rows for one-hot categories are looked up instead of multiplied.
    of_numbers, of_slots = jnp.split(network.weights[0], [batch.numbers.shape[1]])
    sums = batch.numbers @ of_numbers + of_slots[batch.slots].sum(1) + network.biases[0]
    logits = network.after_first(sums, jnp)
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
    network: Layers, settings: Losses, batches: Any, examples: Examples, rates: Any
) -> Any:
    def step(state: Any, batch: Any) -> tuple[Any, None]:
        rows, rate = batch
        chosen = jax.tree.map(lambda part: part[rows], examples)
        return adam_step(state, lambda layers: _loss(layers, chosen, settings), rate), None

    return jax.lax.scan(step, (network, optax.scale_by_adam().init(network)), (batches, rates))[0][
        0
    ]


_run = jit(jax.vmap(_train_one, in_axes=(0, 0, 0, None, None)))
