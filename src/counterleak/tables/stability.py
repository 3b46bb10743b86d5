"""Stop a private fit whose schema would be different without one row or one person.

No mechanism pays for the schema: whether a column holds text, numbers or whole numbers. If the fit
refuses every table in which removing one unit changes the schema, then any two neighbouring tables
that it accepts have the same one. The refusal goes to the table's owner, and names no value.

In this module, `units` numbers each row's person from 0. Without persons, each row is a unit.
"""

from collections.abc import Collection, Hashable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.schema import Kind, Schema
from counterleak.core.types import Bools, Ints
from counterleak.tables.identifiers import repeating_ids
from counterleak.tables.readers.cells import MISSING_WORDS, typed
from counterleak.tables.readers.marks import FIRST_CELLS

_NUMBER_KINDS = ("numeric", "integer")


def unstable(what: str, remedy: str) -> InputError:
    """Return the error for a fact about the schema that one unit decides."""
    return InputError(
        f"One row or person decides {what}, and a private fit would reveal that; {remedy}."
    )


def check_unit(rows: pd.DataFrame, levels: pd.DataFrame, features: Collection[Hashable]) -> None:
    """Refuse to protect single rows unasked, where one person seems to have several.

    `levels` are the named levels of the table's index.
    """
    if repeating := repeating_ids(levels, ()) + repeating_ids(rows, features):
        name = str(repeating[0])
        raise InputError(
            f"Column {name!r} looks like an ID that repeats, so one person may have many rows; "
            f"give --person {name} (person=) to protect whole people, or --per-row (per_row=True) "
            "to protect only single rows."
        )


def check_text(rows: pd.DataFrame, units: Ints, what: str) -> None:
    """Refuse a column that is text only because of one unit's cells."""
    for name, column in rows.items():
        if types.infer_dtype(column) != "string":
            continue
        if _stays_text(column):
            unit = _spoiling_unit(column, units, 0, int(units.max()) + 1)
        else:
            # pandas, which may have read this frame, knows fewer words for a missing value.
            unit = _only_unit(column.str.strip().str.lower().isin(MISSING_WORDS).to_numpy(), units)
        if unit is not None:
            raise unstable(
                f"that column {name!r} of {what} holds text",
                f"correct row {np.argmax(units == unit) + 1:,}, or list the column's categories "
                "in the config",
            )


def _stays_text(column: pd.Series) -> bool:
    """Tell whether a file's column with these cells is read as text, not as numbers or flags."""
    for part in (column.iloc[:FIRST_CELLS], column):
        grid = pa.table({"cells": pa.array(part, pa.string(), from_pandas=True)})
        try:
            read = typed(grid, {}, ["cells"], None, "")["cells"]
        except InputError:
            # These are numbers, with marks that could mean two things.
            continue
        if types.infer_dtype(read.dropna()) == "string" and read.count():
            return True
    return False


def widened(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows with int64 for narrower integers, for a table that pandas did not hold.

    In Parquet or Arrow, one null turns such a column into float64, and its width is lost.
    """
    narrow = ["int8", "int16", "int32", "uint8", "uint16", "uint32"]
    return rows.astype({name: "int64" for name, each in rows.dtypes.items() if each.name in narrow})


def number_kinds(schema: Schema, rows: pd.DataFrame) -> dict[Hashable, Kind]:
    """Tell integers from other numbers by their values, since one empty cell changes a dtype."""
    kinds: dict[Hashable, Kind] = {}
    for name in _undeclared_numbers(schema, ()):
        present, fractional = _present_and_fractional(rows[name])
        kinds[name] = "integer" if present.any() and not fractional.any() else "numeric"
    return kinds


def with_number_kinds(
    schema: Schema, kinds: Mapping[Any, Kind], declared: Collection[str]
) -> Schema:
    """Return the schema with these kinds for the columns of numbers that are not `declared`."""
    free = {n for n in _undeclared_numbers(schema, declared) if kinds.get(n) in _NUMBER_KINDS}
    pairs = zip(schema.columns, schema.kinds, strict=True)
    return replace(schema, kinds=tuple(kinds[n] if n in free else kind for n, kind in pairs))


def check_kinds(
    schema: Schema, rows: pd.DataFrame, declared: Collection[str], units: Ints, what: str
) -> None:
    """Refuse a column whose only values, or whose only fractions, are one unit's."""
    numbers = _undeclared_numbers(schema, declared)
    for name in (each for each in schema.columns if str(each) not in declared):
        column = rows[name]
        tests = _present_and_fractional(column) if name in numbers else [column.notna().to_numpy()]
        for cells in tests:
            if _only_unit(cells, units) is not None:
                raise unstable(
                    f"the kind of column {name!r} of {what}",
                    f"correct row {cells.argmax() + 1:,}, or declare the kind in the config",
                )


def _undeclared_numbers(schema: Schema, declared: Collection[str]) -> list[Hashable]:
    pairs = zip(schema.columns, schema.kinds, strict=True)
    return [name for name, kind in pairs if kind in _NUMBER_KINDS and str(name) not in declared]


def _present_and_fractional(column: pd.Series) -> tuple[Bools, Bools]:
    numbers = pd.to_numeric(column).to_numpy(dtype=float, na_value=np.nan)
    present = ~np.isnan(numbers)
    return present, present & (numbers != numbers.round())


def _only_unit(chosen: Bools, units: Ints) -> int | None:
    """Return the unit that all the chosen rows belong to, if there is exactly one."""
    found = units[chosen]
    return int(found[0]) if len(found) and (found == found[0]).all() else None


def _spoiling_unit(column: pd.Series, units: Ints, start: int, stop: int) -> int | None:
    """Bisect the units from `start` to `stop` for one without which the column is not text."""
    if stop - start == 1:
        return start
    middle = (start + stop) // 2
    for low, high in ((start, middle), (middle, stop)):
        is_among = not _stays_text(column[(units < low) | (units >= high)])
        if is_among and (unit := _spoiling_unit(column, units, low, high)) is not None:
            return unit
    return None
