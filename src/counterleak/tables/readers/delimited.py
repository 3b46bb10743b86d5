"""Read CSV and other delimited files as columns of text."""

import csv
import io
import re
from itertools import islice
from pathlib import Path
from statistics import mode

import clevercsv
import pyarrow as pa
import pyarrow.csv

from counterleak.core.errors import InputError
from counterleak.tables.readers import layout, limits

_SEPARATORS = ",;\t|"
# Characters in which to look for the separator, and for the header.
_SNIFFED, _SEARCHED = 50_000, 4_000_000


def read(text: str, path: Path) -> tuple[pa.Table, str]:
    """Return the table and its separator."""
    # Fixed-width exports pad their text with NULs.
    text = text.replace("\0", "")
    lines = list(islice(io.StringIO(text[:_SEARCHED], newline=""), 10 * layout.HEAD))
    sample = "".join(lines[: layout.HEAD])[:_SNIFFED]
    dialect = clevercsv.Sniffer().sniff(sample, list(_SEPARATORS))
    # A single column has no separator.
    separator = (dialect and dialect.delimiter) or ","
    reader = csv.reader(lines, delimiter=separator)
    try:
        ends, head = [], []
        for row in islice(reader, layout.HEAD):
            limits.check_width(len(row), path)
            head.append(row)
            ends.append(reader.line_num)
    except csv.Error:
        raise limits.long_cell(path) from None
    _check_separated(head, path)
    at = layout.header_position(head, path)
    header = _fitted(head[at], [row for row in head[at + 1 :] if "".join(row).strip()])
    body = text[sum(map(len, lines[: ends[at]])) :].encode()
    return layout.named(
        header, _columns(body, separator, len(header), ends[at], path), path
    ), separator


def _check_separated(head: list[list[str]], path: Path) -> None:
    """Refuse a table whose lines are each one cell of several words."""
    rows = [row for row in head if row]
    if len(rows) > 1 and mode(map(len, rows)) == 1:
        counts = [len(row[0].split()) for row in rows]
        if min(counts[0], mode(counts)) > 1:
            raise InputError(
                f"{path} seems to have spaces between its cells; separate them with commas, "
                "semicolons, tabs or bars."
            )


def _fitted(header: list[str], rows: list[list[str]]) -> list[str]:
    """Give the header the width of the rows, if they differ only by a column with no name."""
    width = mode(map(len, rows)) if rows else len(header)
    if width == len(header) + 1:
        if all(not row[-1].strip() for row in rows):
            return [*header, ""]
        # R leaves out the cell above its row numbers.
        # One stray last cell must not shift every column, so it takes two.
        is_numbered = len({row[0] for row in rows if row[0].isdecimal()}) == len(rows) > 2
        if is_numbered and sum(bool(row[-1].strip()) for row in rows) > 1:
            return ["", *header]
    return header if "".join(header[width:]).strip() else header[:width]


def _columns(
    body: bytes, separator: str, width: int, skipped: int, path: Path
) -> list[pa.ChunkedArray]:
    misfits = []

    def judge(row: pa.csv.InvalidRow) -> str:
        if not row.text.strip(f'{_SEPARATORS}" \r\n\x1a'):
            return "skip"
        misfits.append(row)
        return "error"

    names = list(map(str, range(width)))
    # A quote that is never closed swallows the rest of the file, and this last row with it.
    body += ("\n" + " " + separator * (width - 1) + "\n").encode()
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(body),
            pyarrow.csv.ReadOptions(use_threads=False, block_size=_SEARCHED, column_names=names),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=judge
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
    except pa.ArrowInvalid:
        if not misfits:
            raise limits.long_cell(path) from None
        row = misfits[0]
        found = re.search(rb"(?<![^\r\n])%b(?![^\r\n])" % re.escape(row.text.encode()), body)
        line = skipped + 1 + (len(body[: found.start()].splitlines()) if found else row.number - 1)
        raise InputError(
            f"The header of {path} has {width:,} cells, but line {line:,} has "
            f"{row.actual_columns:,}; mend its separators and quotes, or remove it."
        ) from None
    if table.column(0)[-1].as_py() != " ":
        raise InputError(f"A quote in row {len(table):,} of {path} is never closed; remove it.")
    return list(table[:-1].columns)
