"""Train the extraction paper's student networks, for all budgets, repeats and losses at once."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np
from scipy import special

from counterleak.attacks.extraction.query_log import QueryLog
from counterleak.core.encoding import Features, Layout
from counterleak.core.profile import Profile
from counterleak.core.thresholds import recentred
from counterleak.core.types import Floats, Ints
from counterleak.nets.layers import Layers

HIDDEN = (16, 32, 64)
LEARNING_RATE = 1e-2
BATCH = 32
STEPS_PER_PHASE = 300
_VALIDATION_SHARE = 0.2


class Loss(NamedTuple):
    """The settings of one student's loss, as `nets.distillation.Losses` describes them."""

    alpha: float = 1.0
    temperature: float = 1.0
    symmetric: bool = True
    clamps: bool = False


def train_students(
    outline: Profile,
    logs: Sequence[QueryLog],
    losses: Sequence[Loss],
    rng: np.random.Generator,
) -> list[Callable[[Floats], Ints]]:
    """Train one student on each log, and return their prediction functions.

    First one candidate per loss is trained on the earlier 80% of the calls. The candidate that does
    best on the other calls is then trained further on all of them. The paper chooses its loss on
    the test rows, which an outsider does not have.
    """
    from counterleak.nets.distillation import Examples, Losses, train_stack

    if not logs:
        return []
    layout, everything = Layout(outline), QueryLog.joined(logs)
    features = layout.features(everything.values)
    # A student predicts its likeliest class, so the service's threshold is removed first.
    teacher = np.vstack([recentred(log.predictions) for log in logs]).astype(np.float32)
    classes = everything.classes.astype(np.int32)
    examples = Examples(
        features.numbers, features.slots, classes, teacher, everything.is_counterfactual
    )
    rows = np.split(
        np.arange(len(everything)), np.cumsum([len(each) for each in logs[:-1]], dtype=int)
    )
    early = [each.call <= np.quantile(each.call, 1 - _VALIDATION_SHARE) for each in logs]
    rates = np.linspace(LEARNING_RATE, 0, STEPS_PER_PHASE, endpoint=False)

    def train(stack: Layers, plan: Sequence[tuple[Ints, Loss]]) -> Layers:
        batches = np.array([rng.choice(own, (STEPS_PER_PHASE, BATCH)) for own, _ in plan], np.int32)
        settings = Losses(*map(np.array, zip(*(loss for _, loss in plan), strict=True)))
        return train_stack(stack, examples, settings, batches, rates)

    fitted = [own[chosen] for own, chosen in zip(rows, early, strict=True)]
    stack = initial_stack(len(logs) * len(losses), features, (*HIDDEN, teacher.shape[1]), rng)
    stack = train(stack, list(product(fitted, losses)))
    best = []
    for n, (own, chosen) in enumerate(zip(rows, early, strict=True)):
        held = own[~chosen]
        evaluation = layout.features(everything.values[held]), classes[held], teacher[held]
        candidates = range(n * len(losses), (n + 1) * len(losses))
        best.append(
            max(
                candidates,
                key=lambda candidate: _validation_score(_select(stack, candidate), *evaluation),
            )
        )
    plan = [(own, losses[position % len(losses)]) for own, position in zip(rows, best, strict=True)]
    final = train(_select(stack, np.array(best)), plan)
    return [partial(_decide, _select(final, n), layout) for n in range(len(logs))]


def initial_stack(
    count: int, features: Features, sizes: Sequence[int], rng: np.random.Generator
) -> Layers:
    """Return `count` networks with LeCun-normal weights, stacked along each array's first axis."""

    def normal(rows: int, columns: int, fan_in: int) -> Floats:
        return rng.standard_normal((count, rows, columns), np.float32) / np.float32(fan_in**0.5)

    numbers = features.numbers.shape[1]
    later = [normal(inputs, outputs, inputs) for inputs, outputs in pairwise(sizes)]
    first = normal(numbers, sizes[0], numbers + features.slots.shape[1])
    # A category that never occurs in training should have no effect, so categories start at zero.
    first = np.pad(first, ((0, 0), (0, features.width), (0, 0)))
    return Layers((first, *later), tuple(np.zeros((count, size), np.float32) for size in sizes))


def _select(stack: Layers, position: int | Ints) -> Layers:
    """Return one network of a stack, or a smaller stack."""
    weights = tuple(each[position] for each in stack.weights)
    return Layers(weights, tuple(each[position] for each in stack.biases))


def _decide(student: Layers, layout: Layout, values: Floats) -> Ints:
    return np.asarray(student(layout.features(values)).argmax(axis=1))


def _validation_score(
    student: Layers, features: Features, classes: Ints, probabilities: Floats
) -> tuple[int, float]:
    """Return the number of agreements, and the closeness of the probabilities to break ties."""
    guessed = special.softmax(student(features).astype(float), axis=1)
    return int((guessed.argmax(axis=1) == classes).sum()), -np.abs(guessed - probabilities).sum()
