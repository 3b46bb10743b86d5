"""Give columns the dtypes that a user's frames and models expect, without changing any value."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types


def cast_like(rows: pd.DataFrame, template: pd.DataFrame) -> pd.DataFrame:
    """`rows` in the dtypes of `template`. A column that would lose something keeps a wider one."""
    columns = {name: _cast(column, template[name].dtype) for name, column in rows.items()}
    return pd.DataFrame(columns, index=rows.index)


def _cast(column: pd.Series, dtype: Any) -> Any:
    if isinstance(dtype, pd.CategoricalDtype):
        found = pd.Index(column.dropna().unique().tolist())
        if len(extra := found.difference(dtype.categories, sort=False)):
            dtype = pd.CategoricalDtype(dtype.categories.append(extra), dtype.ordered)
        return column.astype("category").cat.set_categories(dtype.categories, dtype.ordered).array
    if column.dtype == dtype:
        return column.array
    if isinstance(column.dtype, pd.CategoricalDtype):
        # Cast the few categories rather than the many cells.
        codes, found = pd.factorize(column)
        values = pd.Series([*found, *([np.nan] if (codes < 0).any() else [])], dtype=object)
        return pd.Series(_cast(values, dtype)).take(codes).array
    if not _fits(column, dtype):
        return column.infer_objects().array
    return column.astype(dtype).array


def _fits(column: pd.Series, dtype: Any) -> bool:
    if not types.is_numeric_dtype(dtype):
        return types.is_object_dtype(dtype) or types.infer_dtype(column) in ("string", "empty")
    try:
        with np.errstate(invalid="ignore", over="ignore"):
            before = column.to_numpy(dtype=float, na_value=np.nan)
            after = column.astype(dtype).to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError, OverflowError):
        return False
    if types.is_float_dtype(dtype):
        return not np.isinf(after).any()
    return bool(np.array_equal(before, after, equal_nan=True))
