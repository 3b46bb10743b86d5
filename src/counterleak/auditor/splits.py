"""Split people into members, non-members, reference rows and queries: by position, not by value.

Filtering one group against another, as by dropping non-members that have a duplicate in training,
makes members common and non-members rare. Any density score then tells them apart with no leak.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.duplicates import check_overlap
from counterleak.auditor.records import Records
from counterleak.core.errors import InputError
from counterleak.core.profile import first_of_each
from counterleak.core.random import stream
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.signature import check_class_count, classes_in, label_positions
from counterleak.tables.table import Table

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
class DataSplit:
    """The training and holdout people of an audit."""

    schema: Schema
    train: Records
    holdout: Records
    by_person: bool
    # Holdout rows that were left out because their person is in the training data too.
    set_aside: int
    # Every column of the tables that the `numbers` of `train` and of `holdout` refer to.
    files: tuple[pd.DataFrame, pd.DataFrame]


@dataclass(frozen=True, eq=False, repr=False)
class HoldoutSplit:
    """The holdout, by what its people are used for."""

    # Given to the outsider.
    reference: People
    # Explained, to make the release.
    queries: Records
    # Not explained, so they are what a counterfactual resembles by chance. The targets come from
    # the start of this group, and the reference rows from its end.
    non_members: Records
    # The people of `non_members` who are not reference rows, and how many of them are targets.
    candidates: Records
    target_count: int
    # Unknown to the outsider, so its surrogate models are scored on them.
    evaluation: People


@dataclass(frozen=True, eq=False, repr=False)
class ChallengeSet:
    """One membership game: the members, the non-members, and targets drawn from both."""

    members: Records
    non_members: Records
    # The targets' rows. `targets.order` says whose each is.
    targets: Records
    # The members who are not targets, in random order.
    spare: Records
    is_member: Bools
    # By a person's code: the stratum within which they are compared. None if all are alike.
    strata: Ints | None = None

    @cached_property
    def first_rows(self) -> Ints:
        return first_of_each(self.targets.order)

    def stratum_of(self, persons: Ints) -> Ints:
        return np.zeros_like(persons) if self.strata is None else self.strata[persons]

    def per_target(self, scores: Floats) -> Floats:
        """Return each person's highest score: any one of their rows can give them away."""
        return pd.Series(scores).groupby(self.targets.order).max().to_numpy()


def split(people: Records, share: float, rng: np.random.Generator) -> tuple[Records, Records]:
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


def split_holdout(
    holdout: Records, most_targets: int, rng: np.random.Generator, explained: bool = True
) -> HoldoutSplit:
    """Share out the holdout. With a given release nobody is `explained`, so the rest get more."""
    people, count = holdout.shuffled(rng), holdout.headcount
    target_count = min(most_targets, count // 2 if explained else 2 * count // 3)
    reference = min(MAX_REFERENCE, (count - target_count) // (3 if explained else 1))
    most_queries = QUERIES_PER_TARGET * most_targets if explained else 0
    queries = min(most_queries, count - target_count - reference)
    return HoldoutSplit(
        reference=people.between(count - reference, None, MAX_REFERENCE).anonymous,
        queries=people.between(0, queries, most_queries),
        non_members=people.between(queries),
        candidates=people.between(queries, count - reference),
        target_count=target_count,
        evaluation=people.between(0, count - reference, MAX_EVALUATION).anonymous,
    )


def draw_targets(
    members: Records,
    non_members: Records,
    most: int,
    rng: np.random.Generator,
    candidates: Records | None = None,
    strata: Ints | None = None,
) -> ChallengeSet:
    """Draw as many members as non-members, in each of the `strata` if there are any.

    The non-members are the first `candidates`, which must be shuffled already and are all of
    `non_members` by default.
    """
    drawn, candidates = members.shuffled(rng), non_members if candidates is None else candidates
    count = min(most, candidates.headcount, members.headcount // 2)
    if strata is not None:
        drawn, candidates = _paired(drawn, candidates, strata, count)
        count = candidates.headcount
    sides = drawn.between(0, count), candidates.between(0, count)
    # A member shows as many rows as the non-member drawn with them: the number must not tell.
    shown = np.minimum(np.minimum(*(np.bincount(side.order) for side in sides)), ROWS_PER_PERSON)
    ours, theirs = (
        side.take(np.flatnonzero(_nth_row(side.order) < shown[side.order])) for side in sides
    )
    targets = ours.beside(theirs).shuffled(rng)
    is_member = np.isin(targets.persons[first_of_each(targets.order)], ours.persons)
    return ChallengeSet(members, non_members, targets, drawn.between(count), is_member, strata)


def _paired(
    members: Records, candidates: Records, strata: Ints, most: int
) -> tuple[Records, Records]:
    """Return `members` led by one person for each of the first candidates, of the same stratum."""
    ours, theirs = (
        pd.Series(strata[each.one_row_each().persons]) for each in (members, candidates)
    )
    keys = [
        pd.MultiIndex.from_arrays([each, each.groupby(each).cumcount()]) for each in (ours, theirs)
    ]
    partners = keys[0].get_indexer(keys[1])
    kept = np.flatnonzero(partners >= 0)[:most]
    rest = np.setdiff1d(np.arange(len(ours)), partners[kept])
    return members.of_people(np.append(partners[kept], rest)), candidates.of_people(kept)


def _nth_row(order: Ints) -> Ints:
    return np.arange(len(order)) - np.searchsorted(order, order)


def check_tables(tables: Sequence[Table]) -> None:
    """Check the sizes and labels of the training table and, if there is one, the holdout."""
    check_sizes(len(tables[0].rows), len(tables[1].rows) if tables[1:] else None)
    if tables[0].labels is not None:
        check_class_count(len(classes_in(tables[0].labels)))


def split_tables(schema: Schema, tables: Sequence[Table], seed: int) -> DataSplit:
    """Return the people of the training table and the holdout. One table is split at random."""
    by_person = tables[0].persons is not None
    sides = [_records(schema, *each) for each in zip(tables, _persons(tables), strict=True)]
    files = (tables[0].with_index(), tables[-1].with_index())
    if not sides[1:]:
        check_sizes(sides[0].headcount, None, "people")
        train, holdout = split(sides[0], TRAINING_SHARE, stream(seed, "split"))
        return DataSplit(schema, train, holdout, by_person, 0, files)
    train, given = sides
    holdout = given.take(np.flatnonzero(~np.isin(given.persons, train.persons)))
    check_sizes(train.headcount, holdout.headcount, "people, counting those in both as training")
    check_overlap(schema, train, holdout)
    return DataSplit(schema, train, holdout, by_person, len(given) - len(holdout), files)


def _persons(tables: Sequence[Table]) -> list[Ints]:
    ends = np.cumsum([len(table.rows) for table in tables])
    codes = np.arange(ends[-1])
    if tables[0].persons is not None:
        codes = pd.factorize(np.concatenate([table.person_names() for table in tables]))[0]
    return np.split(codes, ends[:-1])


def _records(schema: Schema, table: Table, persons: Ints) -> Records:
    rows, labels = schema.select(table.rows, table.what), None
    if table.labels is not None:
        labels = label_positions(table.labels, schema.classes, table.what)
    groups = (
        np.full(len(rows), None) if table.groups is None else table.groups.to_numpy(dtype=object)
    )
    return Records(rows, labels, table.rows.index.to_numpy(), persons, groups)
