"""Sizes far beyond real use, refused before they can fill the memory."""

import gzip
import zipfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from counterleak.core.errors import InputError

MAX_COLUMNS = 10_000
MAX_CELL_CHARACTERS = 100_000
MAX_BYTES = 2_000_000_000
_CHUNK = 1 << 22


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def unpacked(path: Path) -> bytes:
    """The content of a plain, gzipped or zipped file."""
    check_size(path.stat().st_size, path)
    if is_zip(path):
        return _only_member(path)
    content = path.read_bytes()
    if not content.startswith(b"\x1f\x8b"):
        return content
    # The size that gzip records cannot be trusted, so a first pass counts and keeps nothing.
    with gzip.open(path) as stream:
        for _ in chunks(stream, path):
            pass
    return gzip.decompress(content)


def _only_member(path: Path) -> bytes:
    with zipfile.ZipFile(path) as archive:
        # macOS adds a folder of its own to an archive.
        files = [
            each
            for each in archive.infolist()
            if not (each.is_dir() or each.filename.startswith("__MACOSX/"))
        ]
        if len(files) != 1:
            raise InputError(f"{path} is an archive of {len(files):,} files; unpack the table.")
        # The reader stops at the size that the archive records.
        check_size(files[0].file_size, path)
        try:
            with archive.open(files[0]) as stream:
                return b"".join(chunks(stream, path))
        except RuntimeError:
            raise InputError(
                f"{path} has a password or an unusual compression; unpack it first."
            ) from None


def chunks(stream: IO[bytes] | BufferedIOBase, path: Path) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(_CHUNK):
        check_size(size := size + len(chunk), path)
        yield chunk


def check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{path} unpacks to more than the limit of {MAX_BYTES / 1e9:g} GB; "
            "save it with only the columns that are needed."
        )


def check_width(count: int, path: Path) -> None:
    if count > MAX_COLUMNS:
        raise InputError(
            f"{path} has more than the limit of {MAX_COLUMNS:,} columns; "
            "save it with only those that are needed."
        )


def check_cells(table: pa.Table | pa.RecordBatch, path: Path) -> None:
    for column in table.columns:
        is_text = column.type in (pa.string(), pa.large_string())
        if is_text and (pc.max(pc.utf8_length(column)).as_py() or 0) > MAX_CELL_CHARACTERS:
            raise long_cell(path)


def long_cell(path: Path) -> InputError:
    return InputError(
        f"A cell of {path} has more than the limit of {MAX_CELL_CHARACTERS:,} characters; "
        "remove its column, or close the quote that was left open."
    )
