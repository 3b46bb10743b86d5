"""Read the rows to explain, however their column names and values are written."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema, match_names, matched
from counterleak.tables.categories import Spellings, respell, spellings_of
from counterleak.tables.dtypes import conformed, conformed_column
from counterleak.tables.frames import as_frame, named_frame
from counterleak.tables.readers import TextColumns, read_table
from counterleak.tables.table import Data, Table

QUERIES = "the queries"


def read_queries(
    queries: Any, profile: Profile, spellings: Spellings
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the queries with all their columns, and their features alone.

    Column names and categories are spelt as in `profile`, or as in the model's `spellings` for a
    column that has them. Numbers and flags that were given as text are converted.
    """
    schema = profile.schema
    given = matched(as_frame(queries, QUERIES, schema.columns), schema.columns)
    features = schema.select(given, QUERIES)
    corrected = {}
    for j, dtype in enumerate(features.dtypes.tolist()):
        name, levels = schema.columns[j], profile.levels.get(j)
        if levels is None:
            if dtype.kind == "O" and types.infer_dtype(features[name]) == "string":
                corrected[name] = pd.to_numeric(features[name].astype(object))
            continue
        forms = spellings[name].values() if name in spellings else levels.tolist()
        if not set(features[name].unique().tolist()).issubset(forms):
            known = spellings if name in spellings else spellings_of({name: levels})
            corrected[name] = _as_categories(features[name], levels, known)
    if not corrected:
        return given, features
    given = given.copy(deep=False)
    for name, column in corrected.items():
        given[name] = column
    return given, schema.select(given, QUERIES)


def _as_categories(column: pd.Series, levels: pd.Index, spellings: Spellings) -> pd.Series:
    if types.infer_dtype(column) == "string":
        column = conformed_column(column, levels.to_series())
    return respell(column.to_frame(), spellings).iloc[:, 0]


def load_queries(
    given: Any, schema: Schema, train: Table, text: TextColumns, data: Data
) -> pd.DataFrame:
    """Read a command's queries from a file or from memory, and check them against `schema`."""
    if is_file := isinstance(given, str | os.PathLike):
        queries, what = read_table(Path(given), text, schema.columns, data.encoding), str(given)
        # A Parquet file may keep its IDs in a named index.
        queries = queries.reset_index(drop=not any(queries.index.names), allow_duplicates=True)
        queries.index += 1
        queries = conformed(matched(queries, schema.columns), train.only(schema.columns).rows)
    else:
        what, kept = QUERIES, tuple(train.rows.columns)
        if (frame := named_frame(given, what)) is not None:
            given = frame
        # An array has either the features alone, or every column that training has.
        is_whole_row = np.shape(given)[-1:] == (len(train.columns),) != (len(kept),)
        names = train.columns if is_whole_row else kept
        queries = matched(as_frame(given, what, names), schema.columns)
    # A counterfactual's true class is not its query's.
    others = [name for name in queries.columns if name not in schema.columns]
    queries = queries.drop(columns=list(match_names(others, [data.target] if data.target else [])))
    features = schema.select(queries, what)
    if is_file:
        _check_whole(features.loc[:, schema.integer], what)
    return queries


def _check_whole(rows: pd.DataFrame, what: str) -> None:
    """Refuse a fraction where training has whole numbers, as 1.234 may be written for 1,234."""
    for name, column in rows.items():
        if (broken := pd.to_numeric(column).fillna(0).to_numpy(dtype=float) % 1 != 0).any():
            raise InputError(
                f"Column {name!r} holds whole numbers in training, but row {broken.argmax() + 1:,} "
                f"of {what} has a fraction or a thousands point; correct it, or declare the column "
                "numeric in the config."
            )
