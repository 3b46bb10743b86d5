"""Read the queries of a fitted explainer, however their names and values are written."""

from typing import Any

import pandas as pd
from pandas.api import types

from counterleak.core.profile import Profile
from counterleak.core.schema import matched
from counterleak.tables.categories import Spellings, respell, spellings_of
from counterleak.tables.dtypes import conformed_column
from counterleak.tables.frames import as_frame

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
