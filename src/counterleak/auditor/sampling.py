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
    # The people of `outside` who are not reference rows, and how many of them are targets.
    candidates: Cohort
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
    is_member: Bools
    # By a person's code: the stratum within which they are compared. None if all are alike.
    strata: Ints | None = None

    @cached_property
    def first_rows(self) -> Ints:
        return first_of_each(self.targets.order)

    def stratum_of(self, persons: Ints) -> Ints:
        return np.zeros_like(persons) if self.strata is None else self.strata[persons]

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
        candidates=people.between(queries, count - reference),
        non_members=non_members,
        evaluation=people.between(0, count - reference, MAX_EVALUATION).anonymous,
    )


def draw_targets(
    inside: Cohort,
    outside: Cohort,
    most: int,
    rng: np.random.Generator,
    candidates: Cohort | None = None,
    strata: Ints | None = None,
) -> Sample:
    """Draw as many members as non-members, in each of the `strata` if there are any.

    The non-members are the first `candidates`, which must be shuffled already and are all of
    `outside` by default.
    """
    drawn, candidates = inside.shuffled(rng), outside if candidates is None else candidates
    count = min(most, candidates.headcount, inside.headcount // 2)
    if strata is not None:
        drawn, candidates = _paired(drawn, candidates, strata, count)
        count = candidates.headcount
    sides = drawn.between(0, count), candidates.between(0, count)
    # A member shows as many rows as the non-member drawn with them: the number must not tell.
    shown = np.minimum(np.minimum(*(np.bincount(side.order) for side in sides)), ROWS_PER_PERSON)
    members, others = (
        side.take(np.flatnonzero(_nth_row(side.order) < shown[side.order])) for side in sides
    )
    targets = members.beside(others).shuffled(rng)
    is_member = np.isin(targets.persons[first_of_each(targets.order)], members.persons)
    return Sample(inside, outside, targets, drawn.between(count), is_member, strata)


def _paired(inside: Cohort, candidates: Cohort, strata: Ints, most: int) -> tuple[Cohort, Cohort]:
    """Return `inside` led by one person for each of the first candidates, of the same stratum."""
    ours, theirs = (pd.Series(strata[each.one_row_each().persons]) for each in (inside, candidates))
    keys = [
        pd.MultiIndex.from_arrays([each, each.groupby(each).cumcount()]) for each in (ours, theirs)
    ]
    partners = keys[0].get_indexer(keys[1])
    kept = np.flatnonzero(partners >= 0)[:most]
    rest = np.setdiff1d(np.arange(len(ours)), partners[kept])
    return inside.of_people(np.append(partners[kept], rest)), candidates.of_people(kept)


def _nth_row(order: Ints) -> Ints:
    return np.arange(len(order)) - np.searchsorted(order, order)
