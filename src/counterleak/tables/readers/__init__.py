"""Read a table from a CSV, xlsx, Parquet or JSON file."""

import zipfile
import zlib
from collections.abc import Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from counterleak.core.errors import InputError, redacted
from counterleak.core.files import accessing
from counterleak.core.schema import match_names
from counterleak.tables.readers import cells, delimited, limits, records, workbook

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
    """Read a table. Its content decides the format, whatever the file is called.

    Parameters
    ----------
    text_columns : mapping, optional
        The columns that stay text whatever they hold, each with its known categories.
    parsed : collection, optional
        For a file that will be written out again, the columns to parse. Others stay as written.
    encoding : str, optional
        The code page of a text file that is not Unicode.
    categorical : collection
        The columns in which a cell such as 5% is a category's name, and no number.
    person : str, optional
        The column of persons. One person's rows count once in deciding the decimal mark.
    """
    with _reading(path):
        separator = None
        if _is_parquet(path):
            return _read_parquet(path)
        if workbook.is_workbook(path):
            grid = workbook.read(path)
        elif records.is_json(text := limits.read_text(path, encoding)):
            grid = records.read(text, path)
        else:
            grid, separator = delimited.read(text, path)
        text = ""  # Frees a copy of the whole file before the columns are made.
        limits.check_cells(grid, path)
        names, given = grid.column_names, dict(text_columns or {})
        known = {name: given[meant] for name, meant in match_names(names, given).items()}
        wanted = names if parsed is None else match_names(names, parsed)
        named = match_names(names, categorical)
        person_column = next(iter(match_names(names, [] if person is None else [person])), None)
        return cells.typed(grid, known, wanted, separator, str(path), named, person_column)


def read_json(path: Path, encoding: str | None = None) -> Iterator[Any]:
    """Yield the values of a JSON array or of JSON Lines, or nothing for any other file."""
    with _reading(path):
        if not (_is_parquet(path) or workbook.is_workbook(path)):
            text = limits.read_text(path, encoding)
            yield from records.values(text, path) if records.is_json(text) else ()


def _is_parquet(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PAR1"


def _read_parquet(path: Path) -> pd.DataFrame:
    """Read a Parquet file, whose columns keep the types that they were saved with."""
    with pq.ParquetFile(path) as file:
        metadata = file.metadata
        limits.check_width(metadata.num_columns, path)
        limits.check_size(metadata.num_rows * metadata.num_columns, path)
        # A repeated value is stored once, so only decoding shows how large the table is.
        batches, size = [], 0
        for batch in file.iter_batches(batch_size=8_192):
            limits.check_size(size := size + batch.nbytes, path)
            limits.check_cells(batch, path)
            batches.append(batch)
        table: pd.DataFrame = pa.Table.from_batches(batches, file.schema_arrow).to_pandas()
    return table.rename(columns=lambda name: name.strip() if isinstance(name, str) else name)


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
