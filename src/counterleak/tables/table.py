"""Bring the user's tables and labels into one shape, whether they come as files or as frames."""

import os
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pandas.api import types

from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.schema import class_name, match_names, matched, select_columns
from counterleak.core.types import Bools, Ints
from counterleak.tables.categories import (
    Spellings,
    own_spellings,
    respell,
    training_spellings,
    unpadded,
    usual_spellings,
)
from counterleak.tables.dtypes import conformed, conformed_column
from counterleak.tables.frames import as_frame, as_labels
from counterleak.tables.identifiers import named_levels
from counterleak.tables.readers import TextColumns, read_table
from counterleak.tables.readers.cells import MISSING

# The path of a file, any data frame or array, or records.
TableSource = str | os.PathLike[str] | ArrayLike | Mapping[Any, Any] | Sequence[Mapping[Any, Any]]

BY_CONFIG = "by the config"


@dataclass(frozen=True, eq=False, repr=False)
class Data:
    """The arguments that say where a command's rows are, and what their columns mean."""

    X_train: TableSource | None
    X_holdout: TableSource | None = None
    y_train: ArrayLike | None = None
    y_holdout: ArrayLike | None = None
    target: str | None = None
    features: str | Sequence[str] | None = None
    person: str | None = None
    encoding: str | None = None
    group: str | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    """A table as it was read: its possible features, its labels, and its other columns."""

    rows: pd.DataFrame
    labels: pd.Series | None
    # How messages refer to it.
    what: str
    path: Path | None
    # The columns as given, which an array of other rows is taken to have too.
    columns: tuple[Hashable, ...] = ()
    # The frame's own index, where it came as one.
    index: pd.Index | None = None
    # The named levels of a frame's or a Parquet file's index. They are never features.
    levels: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The columns that say whose each row is, and which group it is in.
    persons: pd.Series | None = None
    groups: pd.Series | None = None
    # The columns that are gone from `rows`, with the reason for each.
    left_out: Mapping[Hashable, str] = field(default_factory=dict)
    # Those that look like an ID, a date or free text, whether they are gone or not.
    suspects: Mapping[Hashable, str] = field(default_factory=dict)
    # Every column but the target, features or not. `rows` keeps its index.
    all_columns: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The columns whose values decided whether they are features.
    judged: pd.DataFrame = field(default_factory=pd.DataFrame)
    # The labels as they were typed, before their spellings were merged.
    raw_labels: pd.Series | None = None

    def take(self, kept: Bools) -> Self:
        """Return the rows that `kept` selects, with their labels, persons and groups."""
        beside = {
            name: None if (each := getattr(self, name)) is None else each[kept]
            for name in ("labels", "raw_labels", "persons", "groups")
        }
        return replace(self, rows=self.rows[kept], **beside)  # type: ignore[arg-type]

    @cached_property
    def units(self) -> Ints:
        """Number each row's person from 0. Without persons, each row has its own number."""
        if self.persons is None:
            return np.arange(len(self.rows))
        return pd.factorize(self.person_names())[0]

    @cached_property
    def first_rows(self) -> Bools:
        """Whether each row is its person's first."""
        return ~pd.Index(self.units).duplicated()

    @property
    def text_columns(self) -> TextColumns:
        """The columns that another file must be read as text in, even if it has only digits."""
        beside = [each for each in (self.persons, self.groups, self.labels) if each is not None]
        return {
            column.name: set(column[column.isin(MISSING)])
            for column in (*(column for _, column in self.rows.items()), *beside)
            if _is_text(column)
        }

    def with_index(self) -> pd.DataFrame:
        """Return `all_columns`, and the frame's own index if that may hold IDs."""
        columns = self.all_columns.loc[:, ~self.all_columns.columns.duplicated()]
        if self.index is None or self.index.equals(columns.index):
            return columns
        return columns.assign(**{"the index": self.index.to_numpy()})

    def read_from(self, path: Path | None) -> Self:
        return replace(self, path=path)

    def person_names(self) -> np.ndarray:
        """Return each row's person in one spelling, since files may have 17, 17.0 or "0017"."""
        assert self.persons is not None
        codes, found = pd.factorize(self.persons)
        if (codes < 0).any():
            raise InputError(
                f"Column {self.persons.name!r} says whose each row is, but it is empty in row "
                f"{codes.argmin() + 1:,} of {self.what}; fill it in or remove that row."
            )
        return np.array([unpadded(class_name(each)) for each in found], object)[codes]

    def with_person_and_group(self, person: str | None, group: str | None) -> Self:
        """Set the columns of persons and groups. The first is no feature, but the second may be."""
        both = replace(self, rows=pd.concat([self.rows, self.levels], axis="columns"))
        persons, groups = (None if name is None else both.column(name) for name in (person, group))
        rows = self.rows.drop(columns=[] if persons is None else [persons.name], errors="ignore")
        return replace(self, rows=rows, persons=persons, groups=groups)

    def find(self, name: Hashable) -> Hashable:
        """Return the column that `name` means, whatever its case and punctuation."""
        for found in match_names(self.rows.columns, [name]):
            return found
        raise self.no_column(name)

    def no_column(self, name: Hashable) -> InputError:
        """Return the error for a column that the table lacks."""
        # Listing the names of a file with no header would print somebody's row.
        advice = "check its spelling, and that the table starts with a header."
        if (
            self.path is not None
            and self.labels is None
            and len(self.columns or self.rows.columns) == 1
        ):
            advice = "it has only one; separate its cells with commas, semicolons, tabs or bars."
        return unknown("column", name, self.rows.columns, self.what, advice)

    def column(self, name: str) -> pd.Series:
        return select_columns(self.rows, [self.find(name)], self.what).iloc[:, 0]

    def only(self, columns: Iterable[Hashable]) -> Self:
        """Return the table with only these columns as its features."""
        columns = list(columns)
        if barred := [name for name in columns if self.left_out.get(name) == BY_CONFIG]:
            raise InputError(
                f"The model reads {listed(barred)}, which the config leaves out; "
                "remove feature = false there."
            )
        return replace(self, rows=select_columns(self.rows, columns, self.what))

    def spelt_like(
        self,
        train: "Table",
        columns: Sequence[Hashable],
        spellings: Spellings | None = None,
        private: bool = False,
    ) -> Self:
        """Return the `columns`, with each category spelt as the training table has it.

        `spellings` replace the commonest ones of `train`, for example with the model's own.
        """
        table, known = self.only(columns), train.only(columns).rows
        if spellings is None:
            spellings = training_spellings(known, {})
        # A stray space in another file turns its True, or its category 3, into text.
        typed = ["bool", "boolean"] if private else ["bool", "boolean", "category"]
        plain = own_spellings(known.select_dtypes(typed))  # type: ignore[arg-type]
        return replace(table, rows=respell(table.rows, {**plain, **spellings}))


def load_table(
    source: Any,
    labels: Any,
    target: str | None,
    what: str,
    text_columns: TextColumns,
    like: Table | None = None,
    encoding: str | None = None,
    categorical: Sequence[str] = (),
    person: str | None = None,
) -> Table:
    """Read a file, or take rows in memory, and separate the labels from the other columns.

    `like` is the training table, whose column names, types and classes this one is given.
    """
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None:
        rows, what = read_table(path, text_columns, None, encoding, categorical, person), str(path)
    else:
        rows = as_frame(source, what, None if like is None else like.columns)
    index = rows.index.get_level_values(0) if isinstance(source, pd.DataFrame) else None
    levels, rows = named_levels(rows), rows.reset_index(drop=True)
    if like is not None:
        rows = conformed(matched(rows, like.columns), like.rows)
    if target is not None:
        if labels is not None:
            raise InputError("Give the labels either as a target column or as y, not both.")
        labels = Table(rows, None, what, path).column(target)
        rows = rows.drop(columns=[labels.name])
    table = Table(rows, None, what, path, tuple(rows.columns), index, levels, all_columns=rows)
    if labels is None:
        return table
    labels, known = as_labels(labels, len(rows), what), None if like is None else like.labels
    raw = labels if known is None else conformed_column(labels, known)
    return replace(table, labels=merged_labels(labels, known), raw_labels=raw)


def merged_labels(labels: pd.Series, known: pd.Series | None = None) -> pd.Series:
    """Give each class one spelling: the commonest among the `known` labels, or among these."""
    known = labels if known is None else known
    rows = conformed_column(labels, known).to_frame()
    return respell(rows, usual_spellings(known.to_frame(rows.columns[0]))).iloc[:, 0]


def _is_text(column: pd.Series) -> bool:
    dtype = column.dtype
    cells = dtype.categories if isinstance(dtype, pd.CategoricalDtype) else column
    return types.infer_dtype(cells) == "string"
