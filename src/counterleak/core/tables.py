"""Read tables: CSV (plain or gzipped) and Parquet files, frames and arrays."""

import csv
import gzip
import io
import re
import warnings
import zlib
from collections.abc import Collection, Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError, listed, redacted
from counterleak.core.files import accessing
from counterleak.core.schema import bare_name

# What pandas puts before the position of a column that has no name.
UNNAMED = "Unnamed: "
_SEPARATORS = ",;\t|"
_FLAGS = ("True", "False")
_EMPTY_ROW = re.compile(f"^[{_SEPARATORS} ]+$", re.MULTILINE)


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
    path: Path, text_columns: Iterable[Hashable] = (), parsed: Collection[Hashable] | None = None
) -> pd.DataFrame:
    """Cells come out as pandas reads them, which is how a user's model will have met them.

    `text_columns` stay text even if this file happens to hold only digits there. For a file that
    will be written out again, name the columns to be `parsed`, and the others stay as written.
    """
    with accessing(path), path.open("rb") as file:
        magic = file.read(4)
    try:
        with accessing(path):
            if magic == b"PAR1":
                return pd.read_parquet(path)
            opener: Any = gzip.open if magic.startswith(b"\x1f\x8b") else open
            with opener(path, "rt", encoding="utf-8-sig") as text:
                return _read_csv(text, path, set(map(bare_name, text_columns)), parsed)
    except InputError:
        raise
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8 or Parquet.") from None
    except (pd.errors.ParserError, pd.errors.ParserWarning) as error:
        cause = str(error).rpartition("error: ")[2].strip(" .\n")
        raise InputError(
            f"The rows of {path} do not match its header, which must be the first line ({cause})."
        ) from None
    except (ValueError, EOFError, csv.Error, zlib.error) as error:
        raise InputError(f"{path} is not a readable table ({redacted(error)}).") from None


def _read_csv(
    text: io.TextIOBase, path: Path, text_columns: set[str], parsed: Collection[Hashable] | None
) -> pd.DataFrame:
    # Spreadsheets save an empty row as a line of separators. Left in, it would turn every column of
    # whole numbers into floats. Blank lines in its place keep the line numbers of errors true.
    content = _EMPTY_ROW.sub("", text.read())
    header = re.search(r".*\S.*", content)
    if header is None:
        raise InputError(f"{path} is empty.")
    splits = {each: next(csv.reader([header[0]], delimiter=each)) for each in _SEPARATORS}
    separator = max(splits, key=lambda each: len(splits[each]))
    names = pd.Index([name.strip() or f"{UNNAMED}{j}" for j, name in enumerate(splits[separator])])
    if len(twice := names[names.duplicated()].unique()):
        raise InputError(f"More than one column of {path} is called {listed(twice)}; rename one.")
    texts = [name for name in names if bare_name(name) in text_columns]

    def read(**options: Any) -> pd.DataFrame:
        layout = {"sep": separator, "header": 0, "names": list(names), "index_col": False}
        table: pd.DataFrame = pd.read_csv(io.BytesIO(content.encode()), **layout | options)
        return table

    # pandas only warns when it drops the cells that the header has no name for.
    with warnings.catch_warnings(action="error", category=pd.errors.ParserWarning):
        gaps = [" ", " NA", " NaN", " nan"]
        table = read(dtype=dict.fromkeys(texts, str), na_values=gaps, low_memory=False)
    # Text columns are there to keep digits as they are. Booleans are still booleans.
    for name in texts:
        if table[name].isin(_FLAGS).all():
            table[name] = table[name] == "True"
    if parsed is not None and (verbatim := [name for name in names if name not in parsed]):
        table[verbatim] = read(usecols=verbatim, dtype=str, na_filter=False)[verbatim]
    return table
