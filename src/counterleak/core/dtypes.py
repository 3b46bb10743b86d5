"""Give columns the dtypes that a user's frames and models expect, without changing any value."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.types import Bools


def cast_like(rows: pd.DataFrame, template: pd.DataFrame) -> pd.DataFrame:
    """Cast `rows` to the dtypes of `template`. A column that would lose values gets a wider one."""
    wanted = template.dtypes
    wanted = wanted if rows.columns.equals(template.columns) else wanted[rows.columns]
    # Equal category dtypes may still list their categories in different orders.
    wrong = [
        (j, dtype)
        for j, (has, dtype) in enumerate(zip(rows.dtypes.tolist(), wanted.tolist(), strict=True))
        if has is not dtype and (has != dtype or isinstance(dtype, pd.CategoricalDtype))
    ]
    rows = rows.copy(deep=False) if wrong else rows
    for j, dtype in wrong:
        column = rows.iloc[:, j]
        numbers = as_numbers(column.to_numpy(), dtype) if column.dtype == np.float64 else None
        rows.isetitem(j, cast(column, dtype) if numbers is None else numbers)  # type: ignore[arg-type]
    return rows


def overlay(column: pd.Series, changed: Bools, cells: np.ndarray) -> Any:
    """Replace the `changed` cells of `column`, and keep the others exactly as they are."""
    if (numbers := as_numbers(cells, column.dtype)) is not None:
        result = column.to_numpy(copy=True)
        result[changed] = numbers
        return result
    mixed = column.to_numpy(dtype=object, copy=True)
    mixed[changed] = cells
    return cast(pd.Series(mixed, column.index, dtype=object), column.dtype)


def cast(column: pd.Series, dtype: Any) -> pd.Series:
    """Cast `column` to `dtype`, or to a wider one if values would be lost."""
    cells = _cast(column, dtype)
    # Without its dtype, an array of objects would be taken for text.
    return pd.Series(cells, column.index, object if types.is_object_dtype(cells.dtype) else None)


def as_numbers(cells: np.ndarray, dtype: Any) -> np.ndarray | None:
    """Cast floats to a NumPy numeric dtype, or return None if that cannot hold them."""
    if cells.dtype != float or not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
        return None
    if dtype == cells.dtype:
        return cells.copy()
    with np.errstate(invalid="ignore", over="ignore"):
        numbers = cells.astype(dtype)
    return None if (np.isinf(numbers) if dtype.kind == "f" else numbers != cells).any() else numbers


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
        return cast(values, dtype).take(codes).array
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


def narrow_floats(dtypes: Sequence[Any], skipped: Bools) -> dict[int, Any]:
    """Return the NumPy type of each float dtype of fewer than 64 bits, by its position."""
    plain = (getattr(dtype, "numpy_dtype", dtype) for dtype in dtypes)
    return {
        j: dtype.type
        for j, dtype in enumerate(plain)
        if dtype.kind == "f" and getattr(dtype, "itemsize", 8) < 8 and not skipped[j]
    }


def limits_of(kind: Any, low: float, high: float) -> tuple[float, float]:
    """Return the widest range within `low` and `high` whose ends the float type `kind` can hold."""
    with np.errstate(over="ignore"):
        least, most = kind(low), kind(high)
    least = np.nextafter(least, kind(np.inf)) if float(least) < low else least
    most = np.nextafter(most, kind(-np.inf)) if float(most) > high else most
    return float(least), float(most)


def none_columns(rows: pd.DataFrame) -> list[Hashable]:
    """Return the columns whose missing value is None. To an encoder, NaN is another category."""
    return [
        name
        for name, dtype in rows.dtypes.items()
        if types.is_object_dtype(dtype) and None in rows[name][rows[name].isna()].tolist()[:1]
    ]
