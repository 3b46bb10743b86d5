"""From the user's tables to the training and holdout people of an audit."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from counterleak.api.cleaning import Spellings, own_spellings, respell, usual_spellings
from counterleak.api.data import Table
from counterleak.auditor.cohort import Cohort
from counterleak.auditor.sampling import TRAINING_SHARE, check_sizes, split
from counterleak.auditor.subject import Population
from counterleak.auditor.twins import check_overlap
from counterleak.core.randomness import stream
from counterleak.core.schema import Schema
from counterleak.core.types import Ints
from counterleak.models.signature import check_class_count, classes_in, label_positions


def check_tables(tables: Sequence[Table]) -> None:
    """`tables` holds the training table and, if there is one, the holdout."""
    check_sizes(len(tables[0].rows), len(tables[1].rows) if tables[1:] else None)
    if tables[0].labels is not None:
        check_class_count(len(classes_in(tables[0].labels)))


def tidied(tables: Sequence[Table], columns: Sequence[Hashable], known: Spellings) -> list[Table]:
    """The given columns, with each category spelt as the model or else the first table has it."""
    tables = [table.only(columns) for table in tables]
    # A stray space in another file turns its True, or its category 3, into text.
    plain = own_spellings(tables[0].rows.select_dtypes(["bool", "boolean", "category"]))
    spellings = {**plain, **usual_spellings(tables[0].rows), **known}
    return [replace(table, rows=respell(table.rows, spellings)) for table in tables]


def populate(schema: Schema, tables: Sequence[Table], seed: int) -> Population:
    """A single table is split at random."""
    by_person = tables[0].persons is not None
    cohorts = [_cohort(schema, *each) for each in zip(tables, _persons(tables), strict=True)]
    if not cohorts[1:]:
        check_sizes(cohorts[0].headcount, None, "people")
        train, holdout = split(cohorts[0], TRAINING_SHARE, stream(seed, "split"))
        return Population(schema, train, holdout, by_person, 0)
    train, given = cohorts
    holdout = given.take(np.flatnonzero(~np.isin(given.persons, train.persons)))
    check_sizes(train.headcount, holdout.headcount, "people, counting those in both as training")
    check_overlap(schema, train, holdout)
    return Population(schema, train, holdout, by_person, len(given) - len(holdout))


def _persons(tables: Sequence[Table]) -> list[Ints]:
    ends = np.cumsum([len(table.rows) for table in tables])
    codes = np.arange(ends[-1])
    if tables[0].persons is not None:
        codes = pd.factorize(np.concatenate([table.person_names() for table in tables]))[0]
    return np.split(codes, ends[:-1])


def _cohort(schema: Schema, table: Table, persons: Ints) -> Cohort:
    rows, labels = schema.select(table.rows, table.what), None
    if table.labels is not None:
        labels = label_positions(table.labels, schema.classes, table.what)
    groups = (
        np.full(len(rows), None) if table.groups is None else table.groups.to_numpy(dtype=object)
    )
    return Cohort(rows, labels, table.rows.index.to_numpy(), persons, groups)
