"""Load a release and its queries, whether they are tables or what DiCE or Alibi wrote."""

import os
from pathlib import Path
from typing import Any

from pandas.api import types

from counterleak.api.data import Table, load_table
from counterleak.core.errors import InputError, listed
from counterleak.core.tables import TextColumns, read_json
from counterleak.core.tables.exports import Export, as_export, is_export

# The column that gives each row's query, as a row number from 1. `explain` writes it too.
OWNER = "cf_query"


def load_release(
    released: Any, queries: Any, train: Table, text: TextColumns, encoding: str | None
) -> tuple[Table, Table | None]:
    def table(rows: Any, what: str) -> Table:
        return load_table(rows, None, None, what, text, like=train, encoding=encoding)

    asked = None if queries is None else table(queries, "the queries table")
    path = Path(released) if isinstance(released, str | os.PathLike) else None
    result = released if path is None else _parsed(path, encoding)
    if not is_export(result):
        return table(released, "the released table"), asked

    what = str(path or "the release")
    export = as_export(result, list(train.rows.columns), what)
    if export.queries is not None:
        if asked is not None:
            raise InputError(f"There are queries in {what} already; give no others.")
        asked = table(export.queries, what).read_from(path)
    elif asked is not None and len(asked.rows) != export.asked:
        raise InputError(
            f"There are {export.asked:,} explanations in {what}, but {len(asked.rows):,} rows in "
            f"{asked.what}; give one query for each, in the same order."
        )
    _check_codes(export, train, what)
    rows = export.rows.assign(**{OWNER: export.rows.index + 1})
    return table(rows, what).read_from(path), asked


def _parsed(path: Path, encoding: str | None) -> list[Any] | None:
    """The first value tells an export from a table, which is then not parsed twice."""
    values = read_json(path, encoding)
    return [first, *values] if is_export(first := next(values, None)) else None


def _check_codes(export: Export, train: Table, what: str) -> None:
    """No copy could be seen in a column of codes, so the audit would clear the release wrongly."""
    coded = [
        name
        for name in (train.text_columns if export.positional and len(export.rows) else ())
        if name in export.rows.columns and types.is_numeric_dtype(export.rows[name])
    ]
    if coded:
        raise InputError(
            f"There are codes in {what} where {train.what} has words, in {listed(coded)}; "
            "give the tables in the form that Alibi was given."
        )
