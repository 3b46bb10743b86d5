"""Train every student of an audit, for all attacks, budgets and repeats, as one stack."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from counterleak.core.features import Features, featurise
from counterleak.core.margins import recentred
from counterleak.core.outsider import SchemaOutsider
from counterleak.core.service import Predictions
from counterleak.core.types import Floats, Ints
from counterleak.extraction.queries import interrogate, random_queries
from counterleak.nets.network import Network, initial_stack

# The extraction paper's student.
_HIDDEN = (16, 32, 64)
_LEARNING_RATE = 1e-2
_BATCH = 32
_STEPS_PER_PHASE = 300
_VALIDATION_SHARE = 0.2


@dataclass(frozen=True)
class Attack:
    name: str
    # Weights of the loss on decided classes. The rest goes to the loss on probabilities.
    alphas: tuple[float, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Copy:
    """One attack's stolen model. It takes rows encoded by the outsider's outline."""

    attack: str
    explanations: bool
    calls: int
    network: Network


@dataclass(frozen=True, eq=False)
class _Lesson:
    """What one budget of one transcript paid for, as positions in the pool of examples."""

    explanations: bool
    calls: int
    examples: Ints
    taught: Ints
    held_back: Ints


def copy_model(
    outsider: SchemaOutsider,
    attacks: Sequence[Attack],
    budgets: Sequence[int],
    repeats: int,
    rng: np.random.Generator,
) -> list[Copy]:
    """`repeats` copies per attack and budget, with and without explanations.

    Students first learn from most of their examples, and an attack picks its alpha on the rest.
    They then go on with all of them. A budget that bought no usable answer gives no copy.
    """
    from counterleak.nets.training import Trainer

    lessons, values, classes, probabilities = _collect(outsider, budgets, repeats, rng)
    if not lessons:
        return []
    plan = [(lesson, a) for lesson, attack in product(lessons, attacks) for a in attack.alphas]
    features = featurise(outsider.outline, values)
    stack = initial_stack(len(plan), features, (*_HIDDEN, probabilities.shape[1]), rng)
    alphas = np.array([alpha for _, alpha in plan])
    trainer = Trainer(stack, features, classes, probabilities, alphas)
    shape = (_STEPS_PER_PHASE, _BATCH)
    rates = np.linspace(_LEARNING_RATE, 0, _STEPS_PER_PHASE, endpoint=False)
    halfway = trainer.run(np.array([rng.choice(each.taught, shape) for each, _ in plan]), rates)
    final = trainer.run(np.array([rng.choice(each.examples, shape) for each, _ in plan]), rates)

    copies, students = [], iter(range(len(plan)))
    for lesson in lessons:
        rows = lesson.held_back
        exam = (featurise(outsider.outline, values[rows]), classes[rows], probabilities[rows])
        for attack in attacks:
            rivals = [next(students) for _ in attack.alphas]
            best = max(rivals, key=lambda student: _marks(halfway.member(student), *exam))
            copies.append(Copy(attack.name, lesson.explanations, lesson.calls, final.member(best)))
    return copies


def _collect(
    outsider: SchemaOutsider, budgets: Sequence[int], repeats: int, rng: np.random.Generator
) -> tuple[list[_Lesson], Floats, Ints, Floats]:
    """Smaller budgets use the first calls of the largest, and both scenarios the same queries."""
    lessons, transcripts, start = [], [], 0
    for _ in range(repeats):
        queries = random_queries(outsider.outline, max(budgets), rng)
        for explanations in (False, True):
            transcript = interrogate(outsider, queries, explanations)
            for calls in budgets:
                paid = transcript.within(calls)
                early = transcript.within(round(calls * (1 - _VALIDATION_SHARE)))
                if early.any():
                    parts = (start + np.flatnonzero(each) for each in (paid, early, paid & ~early))
                    lessons.append(_Lesson(explanations, calls, *parts))
            transcripts.append(transcript)
            start += len(transcript.rows)
    seen = Predictions(
        np.concatenate([each.classes for each in transcripts]),
        np.concatenate([each.probabilities for each in transcripts]),
    )
    values = np.concatenate([outsider.outline.encode(each.rows) for each in transcripts])
    # A student decides by its likeliest class, so the service's threshold must be taken out.
    return lessons, values, seen.classes, recentred(seen)


def _marks(
    student: Network, features: Features, classes: Ints, probabilities: Floats
) -> tuple[int, float]:
    """Agreement, with ties settled by how close the probabilities are."""
    guessed = student.probabilities(features)
    return int((guessed.argmax(axis=1) == classes).sum()), -np.abs(guessed - probabilities).sum()
