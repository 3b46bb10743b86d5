"""Give a table the types of the training rows, since another file may have been saved otherwise."""

from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.schema import class_name
from counterleak.tables.readers.cells import MISSING_WORDS

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)


def conformed(rows: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """Give each column of `rows` the type that it has in `train`.

    A column that cannot be converted stays as it is, so that the schema can name its faulty row.
    """
    rows = rows.copy(deep=False)
    for j, name in enumerate(rows.columns):
        if name in train.columns and isinstance(known := train[name], pd.Series):
            rows.isetitem(j, conformed_column(rows.iloc[:, j], known))  # type: ignore[arg-type]
    return rows


def conformed_column(column: pd.Series, known: pd.Series) -> pd.Series:
    """Give `column` the type of the `known` column, if all its values allow that."""
    found, wanted = types.infer_dtype(column), types.infer_dtype(known)
    if found == "string" and known.hasnans:
        missing = [
            each for each in column.dropna().unique() if each.strip().lower() in MISSING_WORDS
        ]
        categories = set(map(class_name, known.dropna().unique())) if missing else set()
        column = column.mask(
            column.isin([word for word in missing if word.strip() not in categories])
        )
    if wanted == "boolean" and found != "boolean":
        truths = {each: _TRUTHS.get(class_name(each).lower()) for each in column.dropna().unique()}
        if None not in truths.values():
            return column.astype(object).map(truths)
    if wanted in ("integer", "floating") and column.dtype.kind == "O":
        with suppress(TypeError, ValueError):
            column = pd.to_numeric(column.astype(object))
    # The same decimal is another number in double precision, and a copy would go unseen.
    if known.dtype == np.float32 and column.dtype == np.float64 and column.abs().max() < 1e38:
        return column.astype(np.float32)
    return column
