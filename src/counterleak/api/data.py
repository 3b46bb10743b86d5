"""Bring the user's tables and labels into one shape, whether they come as files or as frames."""

import os
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.schema import select_columns
from counterleak.core.tables import as_frame, read_table
from counterleak.models.signature import as_labels


@dataclass(frozen=True, eq=False, repr=False)
class Table:
    rows: pd.DataFrame
    labels: pd.Series | None
    # How messages refer to it.
    what: str
    path: Path | None

    def only(self, columns: Iterable[Hashable]) -> Self:
        return replace(self, rows=select_columns(self.rows, columns, self.what))


def load_table(
    source: Any, labels: Any, target: str | None, what: str, like: Table | None = None
) -> Table:
    """`like` is the training table, which an array or a file of holdout rows is read to match."""
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path is not None:
        text = () if like is None else like.rows.select_dtypes(["string", "object"]).columns
        rows, what = read_table(path, text), str(path)
    else:
        rows = as_frame(source, what, None if like is None else list(like.rows.columns))
    if target is not None:
        if labels is not None:
            raise InputError("Give the labels either as a target column or as y, not both.")
        if target in rows.columns:
            labels = select_columns(rows, [target], what)[target]
            rows = rows.drop(columns=target)
        elif like is None:
            raise unknown("column", target, rows.columns)
    if labels is not None:
        labels = as_labels(labels, len(rows), what)
    return Table(rows.reset_index(drop=True), labels, what, path)


def choose_features(
    train: Table,
    asked: Sequence[str] | None,
    read_by_model: Sequence[Hashable] | None,
    target: str | None,
) -> list[Hashable]:
    if asked is None:
        # A column with no name is a saved index or a spreadsheet's empty margin.
        named = [name for name in train.rows.columns if not str(name).startswith("Unnamed: ")]
        return list(read_by_model or named)
    for name in asked:
        if name == target:
            raise InputError(f"The target {name!r} cannot also be a feature.")
        if name not in train.rows.columns:
            raise unknown("column", name, train.rows.columns)
    if unlisted := [name for name in read_by_model or () if name not in asked]:
        raise InputError(f"Besides the features given, the model also reads {listed(unlisted)}.")
    return list(dict.fromkeys(asked))
