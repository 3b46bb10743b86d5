"""Bring the user's tables and labels into one shape, whether they come as files or as frames."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError, unknown
from counterleak.core.schema import class_name, select_columns
from counterleak.core.tables import UNNAMED, as_frame, read_table
from counterleak.core.types import Bools
from counterleak.models.signature import as_labels


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    rows: pd.DataFrame
    labels: pd.Series | None
    # How messages refer to it.
    what: str
    path: Path | None
    # The columns as given, which an array of other rows is taken to have too.
    columns: tuple[Hashable, ...] = ()
    # The frame's own index, where it came as one.
    index: pd.Index | None = None
    # The columns that say whose each row is, and which group it is in.
    persons: pd.Series | None = None
    groups: pd.Series | None = None

    def take(self, kept: Bools) -> Self:
        labels, persons, groups = (
            None if each is None else each[kept]
            for each in (self.labels, self.persons, self.groups)
        )
        return replace(self, rows=self.rows[kept], labels=labels, persons=persons, groups=groups)

    @property
    def text_columns(self) -> list[Hashable]:
        """Those that another file must be read as text in, even if it holds only digits there."""
        notes = [each.to_frame() for each in (self.persons, self.groups) if each is not None]
        return [
            name
            for rows in (self.rows, *notes)
            for name in rows.select_dtypes(["string", "object"])
        ]

    def person_names(self) -> np.ndarray:
        """In one spelling: a file may have 17 where another has 17.0 or "17"."""
        assert self.persons is not None
        codes, found = pd.factorize(self.persons)
        if (codes < 0).any():
            raise InputError(
                f"Column {self.persons.name!r} says whose each row is, but it is empty in row "
                f"{codes.argmin() + 1:,} of {self.what}; fill it in or remove that row."
            )
        return np.array([class_name(each) for each in found], object)[codes]

    def noting(self, person: str | None, group: str | None) -> Self:
        """The person's column is never a feature. The group's may be one."""
        persons, groups = (None if name is None else self._column(name) for name in (person, group))
        rows = self.rows if person is None else self.rows.drop(columns=person)
        return replace(self, rows=rows, persons=persons, groups=groups)

    def _column(self, name: str) -> pd.Series:
        if name not in self.rows.columns:
            raise _no_column(name, self.rows, self.what)
        return select_columns(self.rows, [name], self.what)[name]

    def only(self, columns: Iterable[Hashable]) -> Self:
        return replace(self, rows=select_columns(self.rows, columns, self.what))


def load_table(
    source: Any,
    labels: Any,
    target: str | None,
    what: str,
    text_columns: Iterable[Hashable],
    like: Table | None = None,
) -> Table:
    """`like` is the training table, whose column names an array of holdout rows is given."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None:
        rows, what = read_table(path, text_columns), str(path)
    else:
        rows = as_frame(source, what, None if like is None else like.columns)
    if target is not None:
        if labels is not None:
            raise InputError("Give the labels either as a target column or as y, not both.")
        if target not in rows.columns:
            raise _no_column(target, rows, what)
        labels = select_columns(rows, [target], what)[target]
        rows = rows.drop(columns=target)
    if labels is not None:
        labels = as_labels(labels, len(rows), what)
    columns = tuple(rows.columns)
    index = rows.index.get_level_values(0) if isinstance(source, pd.DataFrame) else None
    return Table(rows.reset_index(drop=True), labels, what, path, columns, index)


def choose_features(
    train: Table, asked: Sequence[str] | None, recorded: Sequence[Hashable], target: str | None
) -> list[Hashable]:
    """`recorded` are the columns that the model was fitted with, if it says."""
    if asked is None:
        # A column with no name is a saved index or a spreadsheet's empty margin.
        return [n for n in train.rows.columns if n in recorded or not str(n).startswith(UNNAMED)]
    for name in asked:
        if name == target:
            raise InputError(f"The target {name!r} cannot also be a feature.")
        if name not in train.rows.columns:
            raise unknown("column", name, train.rows.columns, train.what)
    return list(dict.fromkeys(asked))


def _no_column(target: str, rows: pd.DataFrame, what: str) -> InputError:
    # Listing the names of a file with no header would print somebody's row.
    names = pd.Series(rows.columns.map(str))
    if (names.str.startswith(UNNAMED) | pd.to_numeric(names, errors="coerce").notna()).sum() > 1:
        return InputError(f"There is no column {target!r}, and {what} must start with its header.")
    return unknown("column", target, rows.columns, what)
