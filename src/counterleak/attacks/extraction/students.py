"""The extraction paper's student, trained for all budgets, repeats and losses as one stack."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from counterleak.attacks.extraction.query_log import QueryLog
from counterleak.core.encoding import Features, Layout
from counterleak.core.margins import recentred
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints
from counterleak.nets.network import Network, initial_stack

HIDDEN = (16, 32, 64)
LEARNING_RATE = 1e-2
BATCH = 32
STEPS_PER_PHASE = 300
_VALIDATION_SHARE = 0.2


class Loss(NamedTuple):
    """See `nets.training.Losses`."""

    alpha: float = 1.0
    temperature: float = 1.0
    symmetric: bool = True
    clamps: bool = False


def train_students(
    outline: Profile,
    lessons: Sequence[QueryLog],
    losses: Sequence[Loss],
    rng: np.random.Generator,
) -> list[Callable[[Floats], Ints]]:
    """One student per lesson.

    One for each loss first learns from most of the calls. The best on the others then goes on with
    all of them. The paper picks its loss on the test rows, which no outsider could do.
    """
    from counterleak.nets.training import Examples, Losses, train_stack

    if not lessons:
        return []
    layout, everything = Layout(outline), QueryLog.joined(lessons)
    features = layout.features(everything.values)
    # A student decides by its likeliest class, so the service's threshold must be taken out.
    teacher = np.vstack([recentred(lesson.predictions) for lesson in lessons]).astype(np.float32)
    classes = everything.classes.astype(np.int32)
    examples = Examples(
        features.numbers, features.slots, classes, teacher, everything.is_counterfactual
    )
    rows = np.split(
        np.arange(len(everything)), np.cumsum([len(each) for each in lessons[:-1]], dtype=int)
    )
    early = [each.call <= np.quantile(each.call, 1 - _VALIDATION_SHARE) for each in lessons]
    rates = np.linspace(LEARNING_RATE, 0, STEPS_PER_PHASE, endpoint=False)

    def train(stack: Network, plan: Sequence[tuple[Ints, Loss]]) -> Network:
        batches = np.array([rng.choice(own, (STEPS_PER_PHASE, BATCH)) for own, _ in plan], np.int32)
        settings = Losses(*map(np.array, zip(*(loss for _, loss in plan), strict=True)))
        return train_stack(stack, examples, settings, batches, rates)

    taught = [own[chosen] for own, chosen in zip(rows, early, strict=True)]
    stack = initial_stack(len(lessons) * len(losses), features, (*HIDDEN, teacher.shape[1]), rng)
    stack = train(stack, list(product(taught, losses)))
    winners = []
    for n, (own, chosen) in enumerate(zip(rows, early, strict=True)):
        held = own[~chosen]
        evaluation = layout.features(everything.values[held]), classes[held], teacher[held]
        rivals = range(n * len(losses), (n + 1) * len(losses))
        winners.append(max(rivals, key=lambda rival: _marks(stack.member(rival), *evaluation)))
    plan = [(own, losses[winner % len(losses)]) for own, winner in zip(rows, winners, strict=True)]
    final = train(stack.member(np.array(winners)), plan)
    return [partial(_decide, final.member(n), layout) for n in range(len(lessons))]


def _decide(student: Network, layout: Layout, values: Floats) -> Ints:
    return np.asarray(student.probabilities(layout.features(values)).argmax(axis=1))


def _marks(
    student: Network, features: Features, classes: Ints, probabilities: Floats
) -> tuple[int, float]:
    """Agreement, with ties settled by how close the probabilities are."""
    guessed = student.probabilities(features)
    return int((guessed.argmax(axis=1) == classes).sum()), -np.abs(guessed - probabilities).sum()
