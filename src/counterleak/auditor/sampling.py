"""Give people their roles, by position and never by value.

Filtering one group against another, as by dropping non-members that have a twin in training, makes
members common and non-members rare. Any density score then tells them apart with no leak at all.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from counterleak.auditor.cohort import Cohort
from counterleak.core.errors import InputError
from counterleak.core.outsider import People
from counterleak.core.profile import first_of_each
from counterleak.core.types import Bools, Floats, Ints

MIN_TRAINING_ROWS = 120
MIN_HOLDOUT_ROWS = 80
MIN_TARGETS = 40
MAX_TARGETS = 1_000
MAX_REFERENCE = 5_000
QUERIES_PER_TARGET = 10
MAX_EVALUATION = 10_000
ROWS_PER_PERSON = 3
TRAINING_SHARE = 0.6


@dataclass(frozen=True, eq=False, repr=False)
class Roles:
    """The holdout, by what its people are used for."""

    # Given to the outsider.
    reference: People
    # Explained, to make the release.
    queries: People
    # Not explained, so they are what a counterfactual resembles by chance. Non-members come from
    # the start of this group, and the reference rows from its end.
    outside: Cohort
    non_members: int
    # Unknown to the outsider, so copies of the model are scored on them.
    evaluation: People


@dataclass(frozen=True, eq=False, repr=False)
class Sample:
    """One membership game: people who are in, people who are out, and targets from both."""

    inside: Cohort
    outside: Cohort
    # The targets' rows. `targets.order` says whose each is.
    targets: Cohort
    # The people inside who are not targets, in random order.
    spare: Cohort

    @cached_property
    def first_rows(self) -> Ints:
        return first_of_each(self.targets.order)

    @cached_property
    def is_member(self) -> Bools:
        return np.isin(self.targets.persons[self.first_rows], self.inside.persons)

    def per_target(self, scores: Floats) -> Floats:
        """A person is given away by whichever of their rows scores highest."""
        return pd.Series(scores).groupby(self.targets.order).max().to_numpy()


def split(people: Cohort, share: float, rng: np.random.Generator) -> tuple[Cohort, Cohort]:
    people = people.shuffled(rng)
    cut = round(share * people.headcount)
    return people.between(0, cut), people.between(cut)


def check_sizes(training: int, holdout: int | None, unit: str = "rows") -> None:
    needs = [("the table", training, MIN_TRAINING_ROWS + MIN_HOLDOUT_ROWS)]
    if holdout is not None:
        needs = [
            ("the training data", training, MIN_TRAINING_ROWS),
            ("the holdout", holdout, MIN_HOLDOUT_ROWS),
        ]
    for what, has, least in needs:
        if has < least:
            raise InputError(
                f"Too few {unit}: {what} has {has}, and an audit needs {least} or more."
            )


def assign_roles(
    holdout: Cohort, most_targets: int, rng: np.random.Generator, explained: bool = True
) -> Roles:
    """If the release is given, nobody needs to be `explained`, and the others get those rows."""
    people, count = holdout.shuffled(rng), holdout.headcount
    non_members = min(most_targets, count // 2 if explained else 2 * count // 3)
    reference = min(MAX_REFERENCE, (count - non_members) // (3 if explained else 1))
    most_queries = QUERIES_PER_TARGET * most_targets if explained else 0
    queries = min(most_queries, count - non_members - reference)
    return Roles(
        reference=people.between(count - reference, None, MAX_REFERENCE).anonymous,
        queries=people.between(0, queries, most_queries).anonymous,
        outside=people.between(queries),
        non_members=non_members,
        evaluation=people.between(0, count - reference, MAX_EVALUATION).anonymous,
    )


def draw_targets(inside: Cohort, outside: Cohort, most: int, rng: np.random.Generator) -> Sample:
    """As many members as non-members, shuffled. `outside` must be shuffled already."""
    count = min(most, outside.headcount, inside.headcount // 2)
    drawn = inside.shuffled(rng)
    sides = drawn.between(0, count), outside.between(0, count)
    # A member shows as many rows as the non-member drawn with them: the number must not tell.
    shown = np.minimum(np.minimum(*(np.bincount(side.order) for side in sides)), ROWS_PER_PERSON)
    members, others = (
        side.take(np.flatnonzero(_nth_row(side.order) < shown[side.order])) for side in sides
    )
    both = members.beside(others)
    return Sample(inside, outside, both.shuffled(rng), drawn.between(count))


def _nth_row(order: Ints) -> Ints:
    return np.arange(len(order)) - np.searchsorted(order, order)
