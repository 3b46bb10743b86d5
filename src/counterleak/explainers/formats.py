"""Write a table of explanations as CSV, xlsx or Parquet, or a dictionary of them as JSON."""

import io
import json
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xlsxwriter  # type: ignore[import-untyped]

from counterleak.core.errors import InputError, redacted
from counterleak.core.text import escape_formulas

FORMAT = 1


def writer_for(path: Path) -> Callable[[Any], bytes]:
    """Return the writer for the suffix of `path`. That of JSON takes a dict, the others a frame."""
    writers: dict[str, Callable[[Any], bytes]]
    writers = {".csv": _csv, ".xlsx": _xlsx, ".parquet": _parquet, ".json": _json}
    if path.suffix.lower() not in writers:
        raise InputError(f"The name of {path} must end in .csv, .xlsx, .parquet or .json.")
    return writers[path.suffix.lower()]


def _csv(table: pd.DataFrame) -> bytes:
    for j, dtype in enumerate(table.dtypes.tolist()):
        if dtype.kind not in "iufbmM":
            cells = table.iloc[:, j].astype(object)
            table.isetitem(j, np.fromiter(map(escape_formulas, cells), object, len(cells)))
    return table.rename(columns=escape_formulas).to_csv(index=False, lineterminator="\r\n").encode()


def _xlsx(table: pd.DataFrame) -> bytes:
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        sheet = book.add_worksheet("counterfactuals")
        # The general `write` would take some text for a formula or a link.
        writers = {bool: sheet.write_boolean, int: sheet.write_number, float: sheet.write_number}
        for j, (name, column) in enumerate(table.items()):
            for i, cell in enumerate([str(name), *json_cells(column)]):
                # A spreadsheet keeps 15 digits, which is too few for some IDs.
                cell = str(cell) if isinstance(cell, int) and abs(cell) >= 10**15 else cell
                write = writers.get(type(cell), sheet.write_string)
                if cell not in (None, "") and write(i, j, cell):
                    raise InputError(
                        "A workbook cannot hold so many rows, or so long a cell; save them as CSV."
                    )
    return content.getvalue()


def _parquet(table: pd.DataFrame) -> bytes:
    table = table.rename(columns=str)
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


def _json(content: dict[str, Any]) -> bytes:
    return (json.dumps(content, ensure_ascii=False, allow_nan=False) + "\n").encode()


def json_cells(column: pd.Series) -> list[Any]:
    """Return the cells as JSON values. A single-precision number keeps its short spelling."""
    if column.dtype == np.float32:
        column = column.astype(str).astype(float)

    def plain(cell: Any) -> Any:
        cell = cell.item() if isinstance(cell, np.generic) else cell
        finite = isinstance(cell, float) and math.isfinite(cell)
        return cell if finite or isinstance(cell, str | int) else str(cell)

    cells = zip(column.tolist(), column.isna().tolist(), strict=True)
    return [None if missing else plain(cell) for cell, missing in cells]
