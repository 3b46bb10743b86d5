"""What is measured from rows: ranges, scales and categories.

A profile also translates between frames and the matrices that the algorithms work on. In a matrix,
numbers are themselves, a category is its position in `levels`, and NaN is missing. Each party
profiles only the rows that it may see.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints

UNSEEN = -1


@dataclass(frozen=True, eq=False, repr=False)
class Profile:
    schema: Schema
    # By position of each categorical column: its values, most common first.
    levels: dict[int, pd.Index]
    low: Floats
    high: Floats
    centre: Floats
    spread: Floats
    has_missing: Bools

    @classmethod
    def of(cls, schema: Schema, rows: pd.DataFrame) -> Self:
        levels = {
            j: _levels(rows.iloc[:, j]) for j in range(rows.shape[1]) if schema.categorical[j]
        }
        values = _encode(rows, levels)
        missing = np.isnan(values)
        values = np.where(missing.all(axis=0), 0.0, values)
        low, high = np.nanmin(values, axis=0), np.nanmax(values, axis=0)
        spread = np.where(high > low, np.nanstd(values, axis=0), 1.0)
        centre = np.nanmean(values, axis=0)
        return cls(schema, levels, low, high, centre, spread, missing.sum(axis=0) > 0)

    @cached_property
    def span(self) -> Floats:
        """Each column's range, or 1 where it is constant."""
        return np.where(self.high > self.low, self.high - self.low, 1.0)

    def extended(self, *frames: pd.DataFrame) -> Self:
        """The same profile, with a code for every category in `frames` too."""
        levels = dict(self.levels)
        for rows in frames:
            for j, known in levels.items():
                found = _levels(rows.iloc[:, j])
                levels[j] = pd.Index([*known, *found[known.get_indexer(found) < 0]], dtype=object)
        return replace(self, levels=levels)

    def outline(self) -> Self:
        """The profile without anyone's own number in it.

        Its ranges are three spreads either side of the centre, but not below zero in a column that
        is never negative.
        """
        floor = np.where(self.low >= 0, 0.0, -np.inf)
        low = np.maximum(self.centre - 3 * self.spread, floor)
        return replace(self, low=low, high=self.centre + 3 * self.spread)

    def encode(self, rows: pd.DataFrame) -> Floats:
        """A category that the profile lacks becomes `UNSEEN`."""
        return _encode(rows, self.levels)

    def decode(self, values: Floats) -> pd.DataFrame:
        """A frame of float64 and `category` columns. See `cast_like` for other dtypes."""
        rows = pd.DataFrame(values, columns=pd.Index(self.schema.columns), copy=False)
        for j, levels in self.levels.items():
            rows[self.schema.columns[j]] = _categorical(values[:, j], levels)
        return rows

    def gaps(self, a: Floats, b: Floats, column: int | slice = slice(None)) -> Floats:
        """Per column: |a - b| over the range; or 1 for another category, or one missing value."""
        gap = np.abs(a - b) / self.span[column]
        return np.where(self.schema.categorical[column] | np.isnan(gap), ~same(a, b), gap)


def same(a: Floats, b: Floats) -> Bools:
    """Equality in which missing equals missing."""
    return np.asarray((a == b) | (np.isnan(a) & np.isnan(b)))


def twin_groups(values: Floats) -> Ints:
    """Number the rows 0, 1, ... in order of appearance, with one number for identical rows."""
    groups = np.zeros(len(values), np.int64)
    for column in values.T:
        codes, distinct = pd.factorize(column, use_na_sentinel=False)
        groups = pd.factorize(groups * len(distinct) + codes)[0]
    return groups


def first_of_each(groups: Ints) -> Ints:
    """The position at which each group first appears."""
    return np.unique(groups, return_index=True)[1]


def _levels(column: pd.Series) -> pd.Index:
    # Only values that occur: a `category` dtype may list those of other people's rows.
    codes, values = pd.factorize(column)
    order = np.argsort(-np.bincount(codes[codes >= 0], minlength=len(values)), kind="stable")
    levels: pd.Index = pd.Index(np.asarray(values, dtype=object)[order], dtype=object)
    return levels


def _encode(rows: pd.DataFrame, levels: dict[int, pd.Index]) -> Floats:
    if not levels:
        return _numbers(rows)
    values = np.empty(rows.shape, order="F")
    numeric = [j for j in range(rows.shape[1]) if j not in levels]
    values[:, numeric] = _numbers(rows.iloc[:, numeric])
    for j, known in levels.items():
        codes, found = pd.factorize(rows.iloc[:, j])
        positions = known.get_indexer(pd.Index(np.asarray(found, dtype=object), dtype=object))
        values[:, j] = np.append(positions, np.nan)[codes]
    return values


def _numbers(rows: pd.DataFrame) -> Floats:
    try:
        return rows.to_numpy(dtype=float)
    except TypeError:
        # pandas' own missing value is no float. Looking for it costs a pass over every cell.
        return rows.astype(object).where(rows.notna(), np.nan).to_numpy(dtype=float)


def _categorical(codes: Floats, levels: pd.Index) -> pd.Categorical:
    whole = np.nan_to_num(codes, nan=-1).astype(np.int64)
    return pd.Categorical.from_codes(whole, categories=levels, validate=False)
