"""Load a release and its queries, whether they are tables or what DiCE or Alibi wrote."""

import os
from collections.abc import Collection, Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.auditor.duplicates import has_duplicate
from counterleak.auditor.matching.precision import restore_precision
from counterleak.auditor.release import Release
from counterleak.auditor.splits import check_tables, split_tables
from counterleak.auditor.target import AuditTarget
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import Schema, class_name, infer_kinds
from counterleak.core.types import Ints
from counterleak.models.signature import classes_in
from counterleak.pipeline import Pipeline
from counterleak.pipeline.training import sorted_columns
from counterleak.tables.column_types import kinds_of
from counterleak.tables.dtypes import conformed
from counterleak.tables.exports import Export, as_export, is_export
from counterleak.tables.readers import read_json
from counterleak.tables.table import Table

# The column that gives each row's query, as a row number from 1. `explain` writes it too.
OWNER = "cf_query"
# Columns in which a release may give each row's query, as a row number from 1.
QUERY_COLUMNS = ("query", OWNER)
# What tools write for a value that is the query's, and the shares of cells that show such a file.
_UNCHANGED_MARKS = ("-", "--", "\u2013", "\u2014", "=", "", "unchanged", "same", "no change")
_OFTEN_MARKED, _MOSTLY_MARKED = 0.1, 0.4
_MOST_KNOWN = 10_000


def load_release(
    pipeline: Pipeline, released: object, queries: object
) -> tuple[Table, Table | None]:
    """Return the released rows and their queries, with the training table's names and dtypes."""
    table, train, encoding = pipeline.read, pipeline.train, pipeline.data.encoding
    asked = None if queries is None else table(queries, "the queries table")
    path = Path(released) if isinstance(released, str | os.PathLike) else None
    result = released if path is None else _parsed(path, encoding)
    if not is_export(result):
        return table(released, "the released table"), asked

    what = str(path or "the release")
    export = as_export(result, list(train.rows.columns), what)
    if export.queries is not None:
        if asked is not None:
            raise InputError(
                f"There are queries in {what} already; leave out --queries (queries=)."
            )
        asked = table(export.queries, what).read_from(path)
    elif asked is not None and len(asked.rows) != export.asked:
        raise InputError(
            f"There are {export.asked:,} explanations in {what}, but {len(asked.rows):,} rows in "
            f"{asked.what}; give one query for each, in the same order."
        )
    _check_codes(export, train, what)
    rows = export.rows.assign(**{OWNER: export.rows.index + 1})
    return table(rows, what).read_from(path), asked


def _parsed(path: Path, encoding: str | None) -> list[Any] | None:
    """Return the file's JSON values if the first shows it to be an export, and else None."""
    values = read_json(path, encoding)
    return [first, *values] if is_export(first := next(values, None)) else None


def _check_codes(export: Export, train: Table, what: str) -> None:
    """Refuse codes in place of words: they would hide any copy from the audit."""
    coded = [
        name
        for name in (train.text_columns if export.positional and len(export.rows) else ())
        if name in export.rows.columns and types.is_numeric_dtype(export.rows[name])
    ]
    if coded:
        raise InputError(
            f"There are codes in {what} where {train.what} has words, in {listed(coded)}; "
            "give the tables in the form that Alibi was given."
        )


def release_target(
    pipeline: Pipeline, released: Table, queries: Table | None, has_model: bool
) -> AuditTarget:
    """Return a release as something to audit, with each row paired with its query if possible."""
    if not len(released.rows):
        raise InputError(f"There is no counterfactual in {released.what}.")
    if queries is not None and not len(queries.rows):
        raise InputError(f"There is no query in {queries.what}.")
    model, train = pipeline.fit_model() if has_model else None, pipeline.train
    columns = _shared_columns(released, train) if model is None else list(model.schema.columns)
    owners = None if queries is None else _owners(released, queries, columns)
    released = _with_unchanged_cells(released, queries, owners, train, columns)
    others = [released] if queries is None else [released, queries]
    train, holdout, *given = (
        each.spelt_like(train, columns) if model is None else pipeline.training.prepared(each)
        for each in [*pipeline.tables, *others]
    )
    if model is None:
        kinds = kinds_of(train.rows, pipeline.config.kinds, train.what)
        classes = () if train.labels is None else classes_in(train.labels)
        schema = Schema(tuple(columns), infer_kinds(train.rows, kinds), classes)
    else:
        schema = model.schema
    rows, *asked = (schema.select(table.rows, table.what) for table in given)
    asked = [restore_precision(each, [train.rows, holdout.rows]) for each in asked]
    rows = restore_precision(rows, [train.rows, holdout.rows, *asked])
    # A row of nothing but missing values is how some tools say that they found none.
    found = np.flatnonzero(rows.notna().any(axis=1))
    if not len(found):
        raise InputError(f"There is no counterfactual in {released.what}.")

    links = [name for name in QUERY_COLUMNS if queries is not None]
    release = Release(rows, is_given=True, other_columns=_beside(released, [*columns, *links]))
    sides = [train, holdout]
    if queries is not None and owners is None:
        sides = _without(asked[0], schema, sides, released)
    elif queries is not None and owners is not None:
        own = _beside(queries, columns).iloc[owners]
        release = replace(release, queries=asked[0].iloc[owners], query_columns=own)
    data_split = split_tables(schema, sides, pipeline.seed)
    return AuditTarget(
        data_split, model, release=release.take(found), queries=asked[0] if asked else None
    )


def _beside(table: Table, features: Collection[Hashable]) -> pd.DataFrame:
    """Return the columns of `table` that are not `features`."""
    return table.all_columns.loc[:, ~table.all_columns.columns.isin(features)]


def _with_unchanged_cells(
    released: Table,
    queries: Table | None,
    owners: Ints | None,
    train: Table,
    features: Sequence[Hashable],
) -> Table:
    """Fill in the cells of a changes-only export from its queries.

    Such a file has a mark, or nothing, wherever the value is the query's.
    """
    rows, known = released.only(features).rows, train.only(features).rows
    is_marked = pd.DataFrame({name: _unchanged(rows[name], known[name]) for name in features})
    # A row of nothing but marks is no counterfactual.
    is_empty = is_marked.all(axis=1)
    is_marked[is_empty] = False
    excess = is_marked.to_numpy().mean() - known.isna().to_numpy().mean()
    if queries is None or owners is None:
        if excess >= _MOSTLY_MARKED:
            raise InputError(
                f"Many cells of {released.what} are empty or a dash, as in an export of the "
                "changes alone; give each row's query with --queries, or export whole rows."
            )
        return released
    if excess < _OFTEN_MARKED:
        # In a file of whole rows, these may be missing values that were copied from someone.
        is_marked.loc[:, known.isna().any()] = False
    if not is_marked.any(axis=None):
        return released
    asked = queries.only(features).rows.iloc[owners].set_axis(rows.index)
    filled = rows.astype(object).mask(is_marked, asked.astype(object))
    filled[is_empty] = np.nan
    return replace(released, rows=conformed(filled.infer_objects(), known))


def _unchanged(cells: pd.Series, known: pd.Series) -> pd.Series:
    marks = set(_UNCHANGED_MARKS) - set(map(class_name, known.dropna().unique()[:_MOST_KNOWN]))
    is_mark = {cell: class_name(cell).casefold() in marks for cell in cells.dropna().unique()}
    return cells.isna() | cells.astype(object).map(is_mark).eq(True)


def _shared_columns(released: Table, train: Table) -> list[Hashable]:
    """Return the release's columns, less those that a tool adds, such as a prediction."""
    columns = [name for name in train.rows.columns if name in released.rows.columns]
    if 2 * len(columns) < min(released.rows.shape[1], train.rows.shape[1]) or not columns:
        raise InputError(
            f"Too few columns of {released.what} are in {train.what}; it must start with a header "
            "that names the features as that table does."
        )
    return sorted_columns(columns)


def _owners(released: Table, queries: Table, features: Collection[Hashable]) -> Ints | None:
    """Return the position of each released row's query, or None if nothing says which it is."""
    theirs, ours = released.rows, queries.rows
    links = [(released.index, queries.index)] if released.index is not None else []
    for name in theirs.columns:
        if name not in features and name in ours.columns:
            links.append((pd.Index(theirs[name]), pd.Index(ours[name])))
    for name in QUERY_COLUMNS:
        if name in theirs.columns and name not in features:
            links.insert(0, (pd.Index(theirs[name]), pd.RangeIndex(1, len(ours) + 1)))
    for keys, known in links:
        # Rows that are merely counted from 0 say nothing about their queries.
        counted = np.array_equal(keys, np.arange(len(keys)))
        if known is not None and known.is_unique and not counted and keys.isin(known).all():
            return known.get_indexer(keys)
    return np.arange(len(ours)) if len(theirs) == len(ours) else None


def _without(
    queries: pd.DataFrame, schema: Schema, sides: list[Table], released: Table
) -> list[Table]:
    """Return both tables without the queries, for when it is unknown which row answers which."""
    kept = [
        side.take(~has_duplicate(schema, schema.select(side.rows, side.what), queries))
        for side in sides
    ]
    try:
        check_tables(kept)
    except InputError:
        raise InputError(
            "Too few rows are left once the queries are set aside; add a column "
            f"{QUERY_COLUMNS[0]!r} to {released.what} with the row number of each one's query."
        ) from None
    return kept
