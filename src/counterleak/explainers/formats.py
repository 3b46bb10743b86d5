"""Counterfactuals and failures together in one file: CSV, xlsx, Parquet or JSON."""

from __future__ import annotations

import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xlsxwriter  # type: ignore[import-untyped]

from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.text import inert

if TYPE_CHECKING:
    from counterleak.explainers.results import Explanations

FORMAT = 1
# The columns that come before those of the queries, and after them.
_FIRST, _LAST = ("cf_query", "cf_option", "cf_reason"), ("cf_class", "cf_probability")


def writer_for(path: Path) -> Callable[[Explanations], bytes]:
    writers = {".csv": _csv, ".xlsx": _xlsx, ".parquet": _parquet, ".json": _json}
    if path.suffix.lower() not in writers:
        raise InputError(f"The name of {path} must end in .csv, .xlsx, .parquet or .json.")
    return writers[path.suffix.lower()]


def as_table(result: Explanations) -> pd.DataFrame:
    queries, count = result.queries, len(result.answered)
    if taken := [name for name in (*_FIRST, *_LAST) if name in queries.columns]:
        raise InputError(
            f"The output adds the columns {listed(taken)}; rename those of the queries."
        )
    positions = np.concatenate([result.answered, result.failed])
    order = np.argsort(positions, kind="stable")
    table = queries.take(positions[order]).reset_index(drop=True)
    # A failure keeps the columns that say whose it is, and has no features.
    rows = np.where(order < count, order, -1)
    for name in result.features:
        found = result.counterfactuals[name]
        if len(result.failed) and found.dtype.kind in "iub":
            found = found.convert_dtypes(dtype_backend="numpy_nullable")
        table[name] = found.array.take(rows, allow_fill=True)
    table.columns = table.columns.to_flat_index()
    labels = queries.index
    if isinstance(labels, pd.MultiIndex):
        labels = labels.to_flat_index().map(str)
    added: tuple[Any, ...] = (
        labels[positions[order]],
        pd.array(result.options, "Int64").take(rows, allow_fill=True),
        pd.array([None] * count + result.failures.tolist(), "string")[order],
    )
    for place, (name, cells) in enumerate(zip(_FIRST, added, strict=True)):
        table.insert(place, name, cells)
    for name, (_, column) in zip(_LAST, result.outcomes.items(), strict=True):
        table[name] = column.array.take(rows, allow_fill=True)
    table.attrs = {"format": FORMAT}
    return table


def as_dict(result: Explanations) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [
        {"query": label, "counterfactuals": [], "reason": None}
        for label in _plain(result.queries.index.to_series())
    ]
    for position, reason in zip(result.failed, result.failures, strict=True):
        entries[position]["reason"] = reason
    names = list(map(str, result.queries.columns))
    before, after = (
        list(zip(*(_plain(column) for _, column in rows.items()), strict=True))
        for rows in (result.queries, result.counterfactuals)
    )
    outcomes = zip(*(_plain(column) for _, column in result.outcomes.items()), strict=True)
    for position, row, changed, (reached, probability) in zip(
        result.answered, after, result.changed, outcomes, strict=True
    ):
        changes = {
            names[j]: {"from": before[position][j], "to": row[j]} for j in np.flatnonzero(changed)
        }
        found = {"changes": changes, "row": dict(zip(names, row, strict=True))}
        entries[position]["counterfactuals"].append(
            found | {"class": reached, "probability": probability}
        )
    for entry, row in zip(entries, before, strict=True):
        entry["row"] = dict(zip(names, row, strict=True))
    return {"format": FORMAT, "queries": entries}


def _csv(result: Explanations) -> bytes:
    table = as_table(result)
    for j, dtype in enumerate(table.dtypes.tolist()):
        if dtype.kind not in "iufbmM":
            cells = table.iloc[:, j].astype(object)
            table.isetitem(j, np.fromiter(map(inert, cells), object, len(cells)))
    return table.rename(columns=inert).to_csv(index=False, lineterminator="\r\n").encode()


def _xlsx(result: Explanations) -> bytes:
    table, content = as_table(result), io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("counterfactuals")
        # The general `write` would take some text for a formula or a link.
        writers = {bool: sheet.write_boolean, int: sheet.write_number, float: sheet.write_number}
        for j, (name, column) in enumerate(table.items()):
            for i, cell in enumerate([str(name), *_plain(column)]):
                # A spreadsheet keeps 15 digits, which is too few for some IDs.
                cell = str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell
                if cell not in (None, "") and writers.get(type(cell), sheet.write_string)(
                    i, j, cell
                ):
                    raise InputError(
                        "A workbook cannot hold so many rows, or so long a cell; save them as CSV."
                    )
    return content.getvalue()


def _parquet(result: Explanations) -> bytes:
    table = as_table(result).rename(columns=str)
    for j, dtype in enumerate(table.dtypes.tolist()):
        # Parquet has no categories of intervals, such as those of `pd.cut`.
        if isinstance(getattr(dtype, "categories", None), pd.IntervalIndex):
            table.isetitem(j, table.iloc[:, j].cat.rename_categories(str).array)
    try:
        return table.to_parquet(index=False)
    except (TypeError, ValueError, NotImplementedError) as error:
        raise InputError(
            f"Parquet cannot hold these columns ({redacted(error)}); save them as CSV or JSON."
        ) from None


def _json(result: Explanations) -> bytes:
    return (json.dumps(as_dict(result), ensure_ascii=False, allow_nan=False) + "\n").encode()


def _plain(column: pd.Series) -> list[Any]:
    """Cells that JSON can hold. A single-precision number keeps its short spelling."""
    if column.dtype == np.float32:
        column = column.astype(str).astype(float)

    def plain(cell: Any) -> Any:
        cell = cell.item() if isinstance(cell, np.generic) else cell
        finite = isinstance(cell, float) and math.isfinite(cell)
        return cell if finite or isinstance(cell, str | int) else str(cell)

    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [None if missing else plain(cell) for cell, missing in cells]
