"""Unpack files, and refuse formats that are not read and sizes that would fill the memory."""

import gzip
import re
import zipfile
from collections.abc import Iterator
from io import BufferedIOBase
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc

from counterleak.core.errors import InputError
from counterleak.core.text import decoded

MAX_COLUMNS = 10_000
MAX_CELL_CHARACTERS = 100_000
MAX_BYTES = 2_000_000_000
_CHUNK = 1 << 22

# The first bytes of formats that are not read, so that a refusal can name its true cause.
_LENGTH = 512
_CONVERT, _UNPACK = "save it as CSV or Parquet", "unpack it first"
_UNREAD = {
    rb"\xd0\xcf\x11\xe0": ("an old or encrypted Office file", "save it as xlsx or CSV"),
    rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01": ("a Stata file", _CONVERT),
    rb"\0{12}\xc2\xea\x81\x60|HEADER RECORD\*{7}": ("a SAS file", _CONVERT),
    rb"\$FL[23]": ("an SPSS file", _CONVERT),
    rb"RD[XA][23]\n|X\n\0\0\0": ("an R data file", _CONVERT),
    rb"MATLAB \d\.\d MAT": ("a MATLAB file", _CONVERT),
    rb"ARROW1|FEA1|\xff{4}": ("an Arrow or Feather file", _CONVERT),
    rb"ORC[\0-\x1f]": ("an ORC file", _CONVERT),
    rb"Obj\x01": ("an Avro file", _CONVERT),
    rb"\x89HDF": ("an HDF5 file", _CONVERT),
    rb"\x93NUMPY": ("a NumPy file", _CONVERT),
    rb"\x80[\x02-\x05]": ("a Python pickle", _CONVERT),
    rb"SQLite format 3|.{8}DUCK.\0": ("a database", "export its table as CSV or Parquet"),
    rb"%PDF-": ("a PDF file", _CONVERT),
    rb"(?i)(\xef\xbb\xbf)?\s*<(\?xml|!doctype|html|table)": ("an XML or HTML file", _CONVERT),
    rb"(?i)(\s|%[^\n]*\n)*@relation\s": ("an ARFF file", _CONVERT),
    rb"BZh\d1AY": ("packed with bzip2", _UNPACK),
    rb"\xfd7zXZ": ("packed with xz", _UNPACK),
    rb"\x28\xb5\x2f\xfd": ("packed with Zstandard", _UNPACK),
    rb"7z\xbc\xaf|Rar!\x1a|.{257}ustar[ \0]": ("a 7z, RAR or tar archive", _UNPACK),
    # These are read, but not from inside an archive.
    rb"PAR1\x15|PK\x03\x04|\x1f\x8b": ("an archive of a file that is not text", _UNPACK),
}


def is_zip(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) == b"PK\x03\x04"


def read_text(path: Path, encoding: str | None) -> str:
    """Return the text of a plain, gzipped or zipped file."""
    content = _unpacked(path)
    _check_is_text(content, path)
    return decoded(content, encoding, path)


def _unpacked(path: Path) -> bytes:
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
    """Yield a stream in pieces, and stop at the limit on size."""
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
    """Return the error for a cell that is too long."""
    return InputError(
        f"A cell of {path} has more than the limit of {MAX_CELL_CHARACTERS:,} characters; "
        "remove its column, or close the quote that was left open."
    )


def _check_is_text(content: bytes, path: Path) -> None:
    """Refuse content that starts like a format which is not a text table."""
    for start, (kind, advice) in _UNREAD.items():
        if re.match(start, content[:_LENGTH], re.DOTALL):
            raise InputError(f"{path} is {kind}; {advice}.")
