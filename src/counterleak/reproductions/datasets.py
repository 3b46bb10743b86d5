"""Load the papers' datasets, and check that each has the columns that the paper uses."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from counterleak.auditor.records import Records
from counterleak.core.errors import InputError
from counterleak.core.random import stream
from counterleak.core.schema import Kind, Schema, class_name, infer_kinds, select_columns
from counterleak.tables.readers import read_table

SUFFIXES = (".csv.gz", ".csv", ".parquet")
# The fewest rows of each class. With fewer, a fifth of the table is too small to evaluate on.
_LEAST_ROWS = 100


@dataclass(frozen=True)
class Source:
    """The description of a dataset's file."""

    name: str
    target: str
    # None for every column but the target and those `dropped`.
    features: tuple[str, ...] | None = None
    dropped: tuple[str, ...] = ()
    # Columns that hold categories, even in a file that writes them as numbers.
    categorical: tuple[str, ...] = ()
    # How many features the paper has, where they are not listed.
    width: int | None = None

    def find(self, folder: Path) -> Path | None:
        paths = (folder / f"{self.name}{suffix}" for suffix in SUFFIXES)
        return next((path for path in paths if path.is_file()), None)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """A loaded dataset, in the form that the experiments use."""

    name: str
    schema: Schema
    # Categories are text, in the `category` dtype.
    people: Records

    @cached_property
    def digest(self) -> str:
        table = self.people.rows.assign(_label=self.people.labels)
        hashes = pd.util.hash_pandas_object(table, index=False).to_numpy()
        return hashlib.sha256(repr(self.schema).encode() + hashes.tobytes()).hexdigest()

    def sampled(self, most: int) -> "Dataset":
        order = stream(0, "quick sample").permutation(len(self.people))
        return replace(self, people=self.people.take(order[:most]))

    def as_numbers(self) -> "Dataset":
        """Return the dataset with each category replaced by its position in alphabetical order."""
        rows = self.people.rows.apply(
            lambda column: column.cat.codes if column.dtype == "category" else column
        )
        kinds: tuple[Kind, ...] = ("numeric",) * rows.shape[1]
        people = replace(self.people, rows=rows.astype(float))
        return Dataset(self.name, replace(self.schema, kinds=kinds), people)


def load_dataset(source: Source, path: Path) -> Dataset:
    table, what = read_table(path), str(path)
    if source.target not in table.columns:
        raise InputError(f"{path} has no column {source.target!r}, which must hold the class.")
    others = [name for name in table.columns if name not in (source.target, *source.dropped)]
    rows = select_columns(table, source.features or others, what).reset_index(drop=True)
    if source.width not in (None, rows.shape[1]):
        raise InputError(
            f"{path} has {rows.shape[1]} features where the paper has {source.width}; "
            "prepare it as docs/reproducing.md says."
        )
    for name in (*rows.columns, source.target):
        if table[name].isna().any():
            raise InputError(f"Column {name!r} of {path} has empty cells; drop those rows.")
    categories = select_columns(rows, source.categorical, what)
    rows = rows.assign(**{name: _as_category(categories[name]) for name in source.categorical})
    labels = _as_category(table[source.target]).cat
    counts = np.bincount(labels.codes)
    if len(counts) != 2 or counts.min() < _LEAST_ROWS:
        raise InputError(
            f"Column {source.target!r} of {path} must hold two classes of {_LEAST_ROWS} rows or "
            "more each."
        )
    # Any other column of text is then refused as a number that cannot be read.
    kinds = tuple(
        "numeric" if kind == "categorical" and name not in source.categorical else kind
        for name, kind in zip(rows.columns, infer_kinds(rows, {}), strict=True)
    )
    schema = Schema(tuple(rows.columns), kinds, tuple(labels.categories))
    numbers = np.arange(len(rows))
    people = Records(schema.select(rows, what), labels.codes.to_numpy(int), *[numbers] * 3)
    return Dataset(source.name, schema, people)


def _as_category(column: pd.Series) -> pd.Series:
    return column.astype(object).map(class_name).astype("category")
