"""Describe what is public about a table: its column names, their kinds and the class labels.

Anything measured from rows belongs in a `Profile` instead.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError, listed, unknown
from counterleak.core.types import Bools

Kind = Literal["numeric", "integer", "categorical"]

MAX_COLUMNS = 2_000
# Models work in 32-bit floats, which end near 3e38.
MAX_MAGNITUDE = 1e35


@dataclass(frozen=True)
class Schema:
    """The public description of a model's features and classes.

    Attributes
    ----------
    columns : tuple
        The names of the features, in order.
    kinds : tuple of {"numeric", "integer", "categorical"}
        The kind of each feature.
    classes : tuple of str
        The names of the classes, in the order of the model's probabilities.
    favourable : int or None
        The position in `classes` of the outcome that people want. Only rows with another outcome
        are explained.

    Examples
    --------
    >>> Schema(("age", "job"), ("integer", "categorical"), ("no", "yes")).categorical.tolist()
    [False, True]
    """

    columns: tuple[Hashable, ...]
    kinds: tuple[Kind, ...]
    classes: tuple[str, ...]
    favourable: int | None = None

    @cached_property
    def categorical(self) -> Bools:
        """A mask of the categorical columns."""
        return np.array([kind == "categorical" for kind in self.kinds])

    @cached_property
    def integer(self) -> Bools:
        """A mask of the integer columns."""
        return np.array([kind == "integer" for kind in self.kinds])

    def select(self, rows: pd.DataFrame, what: str) -> pd.DataFrame:
        """Select the features by name, and check that the numeric ones hold numbers.

        Parameters
        ----------
        rows : DataFrame
            A table with the features, and perhaps other columns.
        what : str
            What an error calls the table, such as "the queries".

        Returns
        -------
        DataFrame
            The features, in the schema's order.
        """
        rows = select_columns(rows, self.columns, what)
        dtypes = rows.dtypes.tolist()
        # Integers are all within bounds, and floats are checked together.
        suspects = [
            j for j in np.flatnonzero(~self.categorical).tolist() if dtypes[j].kind not in "iu"
        ]
        if suspects and all(dtypes[j] == np.float64 for j in suspects):
            floats = rows if len(suspects) == len(dtypes) else rows.take(suspects, axis=1)
            suspects = suspects if (np.abs(floats.to_numpy()) >= MAX_MAGNITUDE).any() else []
        for j in suspects:
            _check_numbers(rows.iloc[:, j], what)
        return rows


def select_columns(rows: pd.DataFrame, columns: Iterable[Hashable], what: str) -> pd.DataFrame:
    """Select `columns`, or raise if one is absent or repeated. The error calls the table `what`."""
    columns = list(columns)
    if rows.columns.is_unique and rows.columns.tolist() == columns:
        return rows
    if absent := [name for name in columns if name not in rows.columns]:
        raise InputError(f"These features are missing from {what}: {listed(absent)}.")
    rows = rows[columns]
    if len(twice := rows.columns[rows.columns.duplicated()].unique()):
        raise InputError(f"More than one column of {what} is called {listed(twice)}; rename one.")
    return rows


def infer_kinds(rows: pd.DataFrame, declared: Mapping[str, Kind]) -> tuple[Kind, ...]:
    """Return each column's declared kind, or else the one that its dtype implies."""
    if not 0 < rows.shape[1] <= MAX_COLUMNS:
        raise InputError(f"There must be 1 to {MAX_COLUMNS:,} features, not {rows.shape[1]:,}.")
    return tuple(declared.get(str(name)) or _kind_of(column) for name, column in rows.items())


def class_name(label: object) -> str:
    """Spell a label in one way, whether it comes from a model, a file or the config."""
    if isinstance(label, float | np.floating) and float(label).is_integer():
        label = int(label)
    return str(label).strip()


def match_names(found: Iterable[Hashable], wanted: Iterable[Hashable]) -> dict[Hashable, Hashable]:
    """Map each name in `found` to the name in `wanted` that it matches, if exactly one does.

    Letter case is ignored, and so are the spaces and punctuation between words.
    """
    found, wanted = dict.fromkeys(found), dict.fromkeys(wanted)
    spare = {name: _loose_name(name) for name in found if name not in wanted}
    absent = {name: _loose_name(name) for name in wanted if name not in found}
    theirs, ours = Counter(spare.values()), Counter(absent.values())
    meant = {key: name for name, key in absent.items() if key and theirs[key] == ours[key] == 1}
    same = {name: name for name in found if name in wanted}
    return same | {name: meant[key] for name, key in spare.items() if key in meant}


def matched(rows: pd.DataFrame, wanted: Iterable[Hashable]) -> pd.DataFrame:
    """Return `rows` with its column names spelt as in `wanted`."""
    other = {old: new for old, new in match_names(rows.columns, wanted).items() if old != new}
    return rows.rename(columns=other) if other else rows


def _loose_name(name: Hashable) -> str:
    return bare_name(unicodedata.normalize("NFKC", str(name)).casefold())


def bare_name(name: Hashable) -> str:
    """Normalise the spaces and punctuation in a column's name, which model files replace."""
    return re.sub(r"[\W_]+", "_", str(name)).strip("_")


def class_position(label: object, classes: tuple[str, ...]) -> int:
    """Return the position of `label` in `classes`, or raise an error that lists them."""
    if class_name(label) not in classes:
        raise unknown("class", class_name(label), classes)
    return classes.index(class_name(label))


def _kind_of(column: pd.Series) -> Kind:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return "categorical"
    content = types.infer_dtype(column, skipna=True)
    if content == "integer":
        return "integer"
    if content in ("floating", "mixed-integer-float", "decimal"):
        return "numeric"
    if content in ("string", "boolean", "bytes", "empty"):
        return "categorical"
    raise InputError(
        f"Column {column.name!r} holds {content} values, which are neither numbers nor categories; "
        "convert it, or leave it out of the features."
    )


def _check_numbers(column: pd.Series, what: str) -> None:
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    wrong = ~(np.abs(numbers) < MAX_MAGNITUDE) & column.notna().to_numpy()
    if wrong.any():
        raise InputError(
            f"Column {column.name!r} is numeric, but row {wrong.argmax() + 1:,} of {what} holds "
            f"text, infinity or a number beyond {MAX_MAGNITUDE:.0e} there; "
            "correct it or leave the cell empty."
        )
