"""Take rows that are already in memory: any data frame, an array, records, or one applicant."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa

from counterleak.core.errors import InputError, redacted

Name = TypeVar("Name", bound=Hashable)


def as_frame(rows: Any, what: str, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """Return `rows` as a pandas frame.

    Whatever has column names keeps them. An array gets the names `columns`, or else x0, x1, ...
    Where `columns` are given, a flat array is one row.
    """
    if (frame := named_frame(rows, what)) is not None:
        return frame
    cells = rows if isinstance(rows, np.ndarray) else np.asarray(rows, dtype=object)
    if cells.ndim != 2 and (cells.ndim != 1 or columns is None or not len(cells)):
        raise InputError(
            f"Give {what} as a data frame, a 2-D array or a list of dicts, "
            f"not a {type(rows).__name__} of another shape."
        )
    frame = pd.DataFrame(rows if cells.ndim == 2 else cells[None]).infer_objects()
    if columns is not None and len(columns) != frame.shape[1]:
        raise InputError(f"There are {frame.shape[1]} columns in {what}, not {len(columns)}.")
    return frame.set_axis(list(columns or array_names(frame.shape[1])), axis="columns")


def named_frame(rows: Any, what: str) -> pd.DataFrame | None:
    """Return `rows` as a pandas frame if they bring their own column names, or else None."""
    if isinstance(rows, pd.DataFrame):
        return rows
    try:
        return _converted(rows)
    except (TypeError, ValueError, pa.ArrowException) as error:
        raise InputError(
            f"Cannot read {what} from this {type(rows).__name__} ({redacted(error)}); "
            "give a pandas DataFrame."
        ) from None


def array_names(count: int) -> list[str]:
    """Return the names that the columns of an array get."""
    return [f"x{j}" for j in range(count)]


def by_position(columns: Iterable[Hashable]) -> dict[str, str]:
    """Map "0", "1", ... to the `columns` if they are an array's, so that a position names one."""
    names = set(columns)
    own = array_names(len(names))
    return {str(j): name for j, name in enumerate(own)} if names == set(own) else {}


def column_order(orders: Counter[tuple[Name, ...]]) -> list[Name]:
    """Return the columns of records, given how many have each sequence of keys.

    The fullest records decide, so a first one that leaves out a missing value moves no column.
    """
    ranked = sorted(orders, key=lambda keys: (len(keys), orders[keys]), reverse=True)
    return list(dict.fromkeys(name for keys in ranked for name in keys))


def _converted(rows: Any) -> pd.DataFrame | None:
    if isinstance(rows, np.ndarray | np.void):
        return pd.DataFrame(np.atleast_1d(rows)) if rows.dtype.names else None
    # Imported here, because most calls get a pandas frame or a file.
    import narwhals as nw

    wrapped = nw.from_native(rows, pass_through=True)
    if isinstance(wrapped, nw.LazyFrame):
        wrapped = wrapped.collect()
    if isinstance(wrapped, nw.DataFrame):
        return wrapped.to_pandas()
    if (record := _record(rows)) is not None:
        if all(np.ndim(cell) for cell in record.values()):
            return pd.DataFrame(record)
        label = rows.name if isinstance(rows, pd.Series) else None
        return pd.DataFrame([record], index=None if label is None else [label])
    if isinstance(rows, list | tuple) and rows and _record(rows[0]) is not None:
        records = [record for row in rows if (record := _record(row)) is not None]
        if len(records) < len(rows):
            raise TypeError("only some of its rows have names")
        return pd.DataFrame(records, columns=column_order(Counter(map(tuple, records))))
    if hasattr(rows, "columns"):
        # Reading an unknown kind of frame as an array would match its columns by position.
        frame: pd.DataFrame = pa.table(rows).to_pandas()
        return frame
    return None


def _record(row: Any) -> dict[Hashable, Any] | None:
    """Return a dict, a labelled Series, a named tuple or a database row as a dict."""
    if hasattr(row, "_asdict"):
        return dict(row._asdict())
    if isinstance(row, pd.Series):
        if row.index.has_duplicates:
            raise ValueError("it has a name twice")
        return None if isinstance(row.index, pd.RangeIndex) else dict(row.items())
    return dict(row) if hasattr(row, "keys") else None


def as_labels(labels: Any, count: int, what: str) -> pd.Series:
    """Return labels of any one-dimensional form as a Series, matched to their rows by position."""
    if np.ndim(labels) == 2 and np.shape(labels)[1] == 1:
        labels = np.asarray(labels)[:, 0]
    if np.shape(labels) != (count,):
        raise InputError(
            f"The labels of {what} have shape {np.shape(labels)}, but it has {count:,} rows."
        )
    series: pd.Series = pd.Series(labels).reset_index(drop=True)
    if (missing := series.isna().to_numpy()).any():
        raise InputError(
            f"The target is empty in {missing.sum():,} of the rows of {what}, first in row "
            f"{missing.argmax() + 1:,}; fill them in or remove those rows."
        )
    return series
