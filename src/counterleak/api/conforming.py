"""Give a table the types of the training rows, since another file may have been saved otherwise."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.schema import class_name
from counterleak.core.tables.cells import GAPS

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0"), False)
# What single precision takes from a number, and what the ten decimals of pandas' JSON do.
_RELATIVE, _ABSOLUTE = 2.0**-23, 1e-10


def conformed(rows: pd.DataFrame, train: pd.DataFrame) -> pd.DataFrame:
    """A column that cannot be converted stays as it is, for the schema to name its faulty row."""
    rows = rows.copy(deep=False)
    for j, name in enumerate(rows.columns):
        if name in train.columns and isinstance(model := train[name], pd.Series):
            rows.isetitem(j, conformed_column(rows.iloc[:, j], model))  # type: ignore[arg-type]
    return rows


def conformed_column(column: pd.Series, model: pd.Series) -> pd.Series:
    theirs, ours = types.infer_dtype(column), types.infer_dtype(model)
    if theirs == "string" and model.hasnans:
        gaps = [each for each in column.dropna().unique() if each.strip().lower() in GAPS]
        known = set(map(class_name, model.dropna().unique())) if gaps else set()
        column = column.mask(column.isin([gap for gap in gaps if gap.strip() not in known]))
    if ours == "boolean" and theirs != "boolean":
        truths = {each: _TRUTHS.get(class_name(each).lower()) for each in column.dropna().unique()}
        if None not in truths.values():
            return column.astype(object).map(truths)
    if ours in ("integer", "floating") and column.dtype.kind == "O":
        with suppress(TypeError, ValueError):
            column = pd.to_numeric(column.astype(object))
    # The same decimal is another number in double precision, and a copy would go unseen.
    if model.dtype == np.float32 and column.dtype == np.float64 and column.abs().max() < 1e38:
        return column.astype(np.float32)
    return column


def unrounded(rows: pd.DataFrame, real: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Numbers that differ from one in `real` only by a tool's loss of precision, as they are there.

    `real` must hold members and non-members alike, so that this favours neither.
    """
    rows = rows.copy(deep=False)
    for name in rows.select_dtypes("float"):
        if not all(each[name].dtype.kind in "iuf" for each in real):
            continue
        known = np.unique(np.concatenate([each[name].dropna().to_numpy(float) for each in real]))
        if len(known):
            values = rows[name].to_numpy(float, na_value=np.nan)
            nearest = known[np.searchsorted((known[1:] + known[:-1]) / 2, values)]
            rows[name] = np.where(
                np.isclose(values, nearest, _RELATIVE, _ABSOLUTE), nearest, values
            )
    return rows
