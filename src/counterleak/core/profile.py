"""Measure the ranges, scales and categories of rows, encode rows as matrices, and compare them.

In a matrix, a number stays as it is, a category is its position in `levels`, and NaN is a missing
value. Each party profiles only the rows that it may see.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.dtypes import as_numbers, cast
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints

UNSEEN = -1
# Learners work in single precision, where a smaller scale is as good as none.
LEAST_SCALE = 1e-30


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    """The ranges, scales and categories that were measured from some rows.

    Attributes
    ----------
    schema : Schema
        The columns that were measured.
    levels : dict of int to Index
        The categories of each categorical column, most common first, by the column's position.
    low, high : ndarray of shape (n_columns,)
        The minimum and maximum of each encoded column.
    centre, spread : ndarray of shape (n_columns,)
        The mean and standard deviation of each encoded column. A constant one has a spread of 1.
    has_missing : ndarray of shape (n_columns,)
        Whether each column has a missing value.

    Examples
    --------
    >>> schema = Schema(("age", "job"), ("integer", "categorical"), ("no", "yes"))
    >>> rows = pd.DataFrame({"age": [30, 40, 50], "job": ["cook", "nurse", "nurse"]})
    >>> Profile.of(schema, rows).encode(rows).tolist()
    [[30.0, 1.0], [40.0, 0.0], [50.0, 0.0]]
    """

    schema: Schema
    levels: dict[int, pd.Index]
    low: Floats
    high: Floats
    centre: Floats
    spread: Floats
    has_missing: Bools

    @classmethod
    def of(cls, schema: Schema, rows: pd.DataFrame) -> Self:
        """Measure `rows`, which has the columns of `schema` in order."""
        return cls.with_values(schema, rows)[0]

    @classmethod
    def with_values(cls, schema: Schema, rows: pd.DataFrame) -> tuple[Self, Floats]:
        """Return the profile of `rows`, and those rows encoded."""
        values, levels = _numbers(rows, schema.categorical), {}
        for j in np.flatnonzero(schema.categorical).tolist():
            levels[j], values[:, j] = _ranked(rows.iloc[:, j])
        return cls._measured(schema, levels, values), values

    @classmethod
    def _measured(cls, schema: Schema, levels: dict[int, pd.Index], values: Floats) -> Self:
        low, high, centre, spread = np.zeros((4, values.shape[1]))
        has_missing = np.zeros(values.shape[1], bool)
        for j, column in enumerate(values.T):
            missing = np.isnan(column)
            has_missing[j] = missing.any()
            if len(present := column[~missing] if has_missing[j] else column):
                low[j], high[j] = present.min(), present.max()
                centre[j], spread[j] = present.mean(), present.std()
        spread = np.where(high - low > LEAST_SCALE, spread, 1.0)
        return cls(schema, levels, low, high, centre, spread, has_missing)

    def ignoring(self, cells: Bools, values: Floats) -> Self:
        """Return the profile of the encoded rows `values`, with no range or scale from `cells`."""
        if not (cells := cells & ~self.schema.categorical).any():
            return self
        measured = self._measured(self.schema, self.levels, np.where(cells, np.nan, values))
        return replace(measured, has_missing=self.has_missing)

    @cached_property
    def span(self) -> Floats:
        """Each column's range, or 1 where it is constant."""
        return np.where(self.high - self.low > LEAST_SCALE, self.high - self.low, 1.0)

    def extended(self, *frames: pd.DataFrame) -> Self:
        """Return the same profile, with a code for every category in `frames` too."""
        levels = dict(self.levels)
        for rows in frames:
            for j, known in levels.items():
                found = _ranked(rows.iloc[:, j])[0]
                levels[j] = pd.Index([*known, *found[known.get_indexer(found) < 0]], dtype=object)
        return replace(self, levels=levels)

    def covering(self, rows: pd.DataFrame) -> tuple[Self, Floats]:
        """Return the profile, extended to any new categories in `rows`, and those rows encoded."""
        values = self.encode(rows)
        if not (values[:, self.schema.categorical] == UNSEEN).any():
            return self, values
        wider = self.extended(rows)
        return wider, wider.encode(rows)

    def outline(self) -> Self:
        """Return the profile without its minima and maxima, which are single people's values.

        The new ranges reach three standard deviations either side of the mean, but not below zero
        in a column that is never negative.
        """
        floor = np.where(self.low >= 0, 0.0, -np.inf)
        low = np.maximum(self.centre - 3 * self.spread, floor)
        return replace(self, low=low, high=self.centre + 3 * self.spread)

    def encode(self, rows: pd.DataFrame) -> Floats:
        """Encode a frame as a matrix of floats.

        Parameters
        ----------
        rows : DataFrame
            The rows, with the schema's columns in order.

        Returns
        -------
        ndarray of shape (n_rows, n_columns)
            The encoded rows. A category that the profile lacks becomes -1 (`UNSEEN`).
        """
        values = _numbers(rows, self.schema.categorical)
        for j, known in self._codes.items():
            codes, found = pd.factorize(rows[rows.columns[j]])
            positions = [known.get(each, UNSEEN) for each in np.asarray(found, dtype=object)]
            values[:, j] = np.array([*positions, np.nan])[codes]
        return values

    @cached_property
    def _codes(self) -> dict[int, dict[Hashable, int]]:
        return {j: {each: n for n, each in enumerate(known)} for j, known in self.levels.items()}

    @cached_property
    def _numbered(self) -> dict[int, Floats]:
        """The categories of each column in which floats can stand for them, and then NaN."""
        return {
            j: np.array([*known, np.nan], float)
            for j, known in self.levels.items()
            if known.inferred_type in ("integer", "floating") and max(map(abs, known)) < 2**53
        }

    def cells(self, values: Floats, column: int, exact: bool = False) -> np.ndarray:
        """Decode one column's values. Categories are objects if `exact`, or if not numbers."""
        if column not in self.levels:
            return values
        if column in self._numbered and not exact:
            return self._numbered[column][whole_codes(values)]
        return np.append(self.levels[column].to_numpy(), [np.nan])[whole_codes(values)]

    def decode(self, values: Floats, dtypes: Sequence[Any] | None = None) -> pd.DataFrame:
        """Decode a matrix as a frame.

        Parameters
        ----------
        values : ndarray of shape (n_rows, n_columns)
            The encoded rows.
        dtypes : sequence, optional
            The preferred dtype of each column, which is used if it can hold the values.

        Returns
        -------
        DataFrame
            The rows. Columns without a usable preferred dtype are float64 or `category`.
        """
        if dtypes and len(set(dtypes)) == 1 and len(self._numbered) == len(self.levels):
            plain = values.copy() if self.levels else values
            for j in self.levels:
                plain[:, j] = self.cells(values[:, j], j)
            if (numbers := as_numbers(plain, dtypes[0])) is not None:
                # One block, which pandas builds and reads far faster than many columns.
                return pd.DataFrame(numbers, columns=self._names, copy=False)
        if dtypes is None:
            rows = pd.DataFrame(values, columns=self._names, copy=False)
            for j, levels in self.levels.items():
                rows[self.schema.columns[j]] = _categorical(values[:, j], levels)
            return rows
        columns = {j: self._typed(values[:, j], j, dtype) for j, dtype in enumerate(dtypes)}
        rows = pd.DataFrame(columns, copy=False)
        rows.columns = self._names
        return rows

    @cached_property
    def _names(self) -> pd.Index:
        return pd.Index(self.schema.columns)

    @cached_property
    def _typed_levels(self) -> dict[tuple[int, Any], pd.Series]:
        return {}

    def _typed(self, cells: Floats, column: int, dtype: Any) -> Any:
        if column not in self.levels:
            return cells.copy() if (numbers := as_numbers(cells, dtype)) is None else numbers
        if (levels := self._typed_levels.get((column, dtype))) is None:
            levels = cast(pd.Series(self.levels[column], dtype=object), dtype)
            self._typed_levels[column, dtype] = levels
        if levels.dtype != dtype or not (cells >= 0).all():
            return _categorical(cells, self.levels[column])
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return levels.to_numpy().take(cells.astype(np.intp))
        return pd.Series(levels.array.take(cells.astype(np.intp)), dtype=dtype)

    def distances(self, a: Floats, b: Floats, column: int | slice = slice(None)) -> Floats:
        """Measure the distance between encoded rows in each column.

        Parameters
        ----------
        a, b : ndarray
            Encoded rows, or the values of one column. They are broadcast together.
        column : int or slice, default=all columns
            The columns that `a` and `b` hold.

        Returns
        -------
        ndarray
            The absolute difference divided by the column's range. It is 1 for different
            categories, and where only one of the two values is missing.
        """
        distance = np.abs(a - b) / self.span[column]
        return np.where(self.schema.categorical[column] | np.isnan(distance), ~same(a, b), distance)


def same(a: Floats, b: Floats) -> Bools:
    """Compare cell by cell, counting two missing values as equal."""
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def duplicate_groups(values: Floats) -> Ints:
    """Number the rows 0, 1, ... in order of appearance, with one number for identical rows.

    This is how rows are tested for equality: exactly, with cells compared as by `same`. Encode
    frames with one `Profile` first.
    """
    rows, groups = np.arange(len(values)), np.zeros(len(values), np.int64)
    for column in values.T:
        codes, distinct = pd.factorize(column[rows], use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0]
        # A row that is alone in its group is distinct, whatever its later columns hold.
        shared = np.bincount(groups)[groups] > 1
        rows, groups = rows[shared], groups[shared]
    labels = -1 - np.arange(len(values))
    labels[rows] = groups
    return pd.factorize(labels)[0]


def first_of_each(groups: Ints) -> Ints:
    """Return the position at which each group first appears."""
    return np.unique(groups, return_index=True)[1]


def whole_codes(codes: Floats) -> Ints:
    """Convert category codes to integer positions, with -1 for a missing value."""
    return np.where(np.isnan(codes), -1, codes).astype(np.intp)


def _ranked(column: pd.Series) -> tuple[pd.Index, Floats]:
    """Return the column's values, most common first, and each cell's position among them."""
    # Only values that occur: a `category` dtype may list those of other people's rows.
    codes, values = pd.factorize(column)
    order = np.argsort(-np.bincount(codes + 1, minlength=len(values) + 1)[1:], kind="stable")
    levels: pd.Index = pd.Index(np.asarray(values, dtype=object)[order], dtype=object)
    return levels, np.append(np.argsort(order), np.nan)[codes]


def _numbers(rows: pd.DataFrame, skipped: Bools) -> Floats:
    """Convert the frame to floats, and leave the `skipped` columns for the caller to fill."""
    if skipped.any():
        values = np.empty(rows.shape, order="F")
        numeric = np.flatnonzero(~skipped)
        values[:, numeric] = _numbers(rows.take(numeric, axis=1), skipped[numeric])
        return values
    try:
        return rows.to_numpy(dtype=float)
    except TypeError:
        # pandas' own missing value is no float. Looking for it costs a pass over every cell.
        return rows.astype(object).where(rows.notna(), np.nan).to_numpy(dtype=float)


def _categorical(codes: Floats, levels: pd.Index) -> pd.Categorical:
    return pd.Categorical.from_codes(whole_codes(codes), categories=levels, validate=False)
