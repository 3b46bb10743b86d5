"""Read tables as people save them, and take frames and arrays as they are."""

import zipfile
import zlib
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from counterleak.core.errors import InputError, redacted
from counterleak.core.files import accessing
from counterleak.core.schema import meanings
from counterleak.core.tables import cells, delimited, limits, parquet, records, workbook
from counterleak.core.text import decoded

# By name, the columns that stay text whatever they hold, each with its known categories.
TextColumns = Mapping[Hashable, Collection[str]]


def as_frame(rows: Any, what: str, columns: Sequence[Hashable] | None = None) -> pd.DataFrame:
    """A frame as it is, or an array under `columns` (by default x0, x1, ...)."""
    if isinstance(rows, pd.DataFrame):
        return rows
    if np.ndim(rows) != 2:
        raise InputError(f"Give {what} as a DataFrame or a 2-D array, not a {type(rows).__name__}.")
    frame = pd.DataFrame(rows).infer_objects()
    if columns is not None and len(columns) != frame.shape[1]:
        raise InputError(f"There are {frame.shape[1]} columns in {what}, not {len(columns)}.")
    return frame.set_axis(list(columns or (f"x{j}" for j in frame.columns)), axis="columns")


def read_table(
    path: Path,
    text_columns: TextColumns | None = None,
    parsed: Collection[Hashable] | None = None,
    encoding: str | None = None,
) -> pd.DataFrame:
    """The content says what the format is, whatever the file's name.

    For a file that will be written out again, name the columns to be `parsed`, and the others stay
    as written. `encoding` is that of a text file that is not Unicode.
    """
    with _reading(path):
        magic, separator = _magic(path), None
        if magic.startswith(parquet.MAGIC):
            return parquet.read(path)
        if magic.startswith(workbook.MAGIC):
            grid = workbook.read(path)
        elif records.is_json(text := decoded(limits.unpacked(path), encoding, path)):
            grid = records.read(text, path)
        else:
            grid, separator = delimited.read(text, path)
        text = ""  # Frees a copy of the whole file before the columns are made.
        limits.check_cells(grid, path)
        names, given = grid.column_names, dict(text_columns or {})
        known = {name: given[meant] for name, meant in meanings(names, given).items()}
        wanted = names if parsed is None else meanings(names, parsed)
        return cells.typed(grid, known, wanted, separator, str(path))


def read_json(path: Path, encoding: str | None = None) -> Iterator[Any]:
    """The values of a JSON array or of JSON Lines. None at all if the file is something else."""
    with _reading(path):
        if not _magic(path).startswith((parquet.MAGIC, workbook.MAGIC)):
            text = decoded(limits.unpacked(path), encoding, path)
            yield from records.values(text, path) if records.is_json(text) else ()


def _magic(path: Path) -> bytes:
    with path.open("rb") as file:
        magic = file.read(4)
    if magic == b"\xd0\xcf\x11\xe0":
        raise InputError(f"{path} is an old or encrypted Office file; save it as xlsx or CSV.")
    return magic


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        with accessing(path):
            yield
    except InputError:
        raise
    except (ValueError, EOFError, zlib.error, zipfile.BadZipFile, pa.ArrowException) as error:
        raise InputError(
            f"{path} is not a readable table ({redacted(error)}); save it again."
        ) from None
