"""Read tables as people save them."""

import zipfile
import zlib
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from counterleak.core.errors import InputError, redacted
from counterleak.core.files import accessing
from counterleak.core.schema import meanings
from counterleak.core.text import decoded
from counterleak.tables.readers import (
    cells,
    delimited,
    limits,
    parquet,
    records,
    signatures,
    workbook,
)

# By name, the columns that stay text whatever they hold, each with its known categories.
TextColumns = Mapping[Hashable, Collection[str]]


def read_table(
    path: Path,
    text_columns: TextColumns | None = None,
    parsed: Collection[Hashable] | None = None,
    encoding: str | None = None,
    categorical: Collection[Hashable] = (),
    person: str | None = None,
) -> pd.DataFrame:
    """The content says what the format is, whatever the file's name.

    For a file that will be written out again, name the columns to be `parsed`, and the others stay
    as written. `encoding` is that of a text file that is not Unicode. In `categorical` columns,
    a cell such as 5% stays a name. The rows that share a `person` have one say in the decimal mark.
    """
    with _reading(path):
        separator = None
        if _is_parquet(path):
            return parquet.read(path)
        if workbook.is_workbook(path):
            grid = workbook.read(path)
        elif records.is_json(text := _text(path, encoding)):
            grid = records.read(text, path)
        else:
            grid, separator = delimited.read(text, path)
        text = ""  # Frees a copy of the whole file before the columns are made.
        limits.check_cells(grid, path)
        names, given = grid.column_names, dict(text_columns or {})
        known = {name: given[meant] for name, meant in meanings(names, given).items()}
        wanted = names if parsed is None else meanings(names, parsed)
        named = meanings(names, categorical)
        whose = next(iter(meanings(names, [] if person is None else [person])), None)
        return cells.typed(grid, known, wanted, separator, str(path), named, whose)


def read_json(path: Path, encoding: str | None = None) -> Iterator[Any]:
    """The values of a JSON array or of JSON Lines. None at all if the file is something else."""
    with _reading(path):
        if not (_is_parquet(path) or workbook.is_workbook(path)):
            text = _text(path, encoding)
            yield from records.values(text, path) if records.is_json(text) else ()


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == parquet.MAGIC


def _text(path: Path, encoding: str | None) -> str:
    content = limits.unpacked(path)
    signatures.check_is_text(content, path)
    return decoded(content, encoding, path)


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
