"""Give rows their roles, by position and never by value.

Filtering one group against another, as by dropping non-members that have a twin in training, makes
members common and non-members rare. Any density score then tells them apart with no leak at all.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.errors import InputError
from counterleak.core.outsider import People
from counterleak.core.types import Bools, Ints

MIN_TRAINING_ROWS = 120
MIN_HOLDOUT_ROWS = 80
MAX_TARGETS = 1_000
MAX_REFERENCE = 5_000
MAX_QUERIES = 10_000
TRAINING_SHARE = 0.6


@dataclass(frozen=True, eq=False, repr=False)
class Roles:
    """The holdout rows, by what they are used for."""

    # Given to the outsider.
    reference: People
    # Explained, to make the release.
    queries: People
    # Not explained, so they are what a counterfactual resembles by chance. Non-members come from
    # the start of this group, and the reference rows from its end.
    outside: People
    non_members: int
    # Unknown to the outsider, so copies of the model are scored on them.
    evaluation: People


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """One membership game: rows that are in, rows that are out, and targets from both."""

    inside: People
    outside: People
    targets: People
    is_member: Bools
    # Positions in `inside` of the rows that are not targets, in random order.
    spare: Ints


def split(people: People, share: float, rng: np.random.Generator) -> tuple[People, People]:
    first, second = np.split(rng.permutation(len(people)), [round(share * len(people))])
    return people.take(first), people.take(second)


def check_sizes(training: int, holdout: int | None) -> None:
    needs = [("the table", training, MIN_TRAINING_ROWS + MIN_HOLDOUT_ROWS)]
    if holdout is not None:
        needs = [
            ("the training data", training, MIN_TRAINING_ROWS),
            ("the holdout", holdout, MIN_HOLDOUT_ROWS),
        ]
    for what, has, least in needs:
        if has < least:
            raise InputError(f"Too few rows: {what} has {has}, and an audit needs {least} or more.")


def assign_roles(holdout: People, rng: np.random.Generator) -> Roles:
    order = rng.permutation(len(holdout))
    non_members = min(MAX_TARGETS, len(order) // 2)
    reference = min(MAX_REFERENCE, (len(order) - non_members) // 3)
    queries = min(MAX_QUERIES, len(order) - non_members - reference)
    return Roles(
        reference=holdout.take(order[-reference:]),
        queries=holdout.take(order[:queries]),
        outside=holdout.take(order[queries:]),
        non_members=non_members,
        evaluation=holdout.take(order[:-reference][:MAX_QUERIES]),
    )


def draw_targets(inside: People, outside: People, most: int, rng: np.random.Generator) -> Sample:
    """As many members as non-members, shuffled. `outside` must be in random order already."""
    count = min(most, len(outside), len(inside) // 2)
    members, spare = np.split(rng.permutation(len(inside)), [count])
    both = inside.take(members).joined(outside.take(np.arange(count)))
    order = rng.permutation(2 * count)
    return Sample(inside, outside, both.take(order), order < count, spare)
