"""Read the table in an xlsx workbook as columns of text."""

import re
import zipfile
from functools import partial, reduce
from pathlib import Path

import pyarrow as pa
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from counterleak.core.errors import InputError, listed
from counterleak.tables.readers import layout, limits

MAX_CELLS = 50_000_000
# A sheet with this many times fewer rows than the largest is a cover or notes.
_MINOR = 5
_CELL = re.compile(rb""" r=["']([A-Z]+)""")
_ROW = re.compile(rb"""row r=["'](\d+)""")


def is_workbook(path: Path) -> bool:
    if not limits.is_zip(path):
        return False
    with zipfile.ZipFile(path) as archive:
        names = set(archive.namelist())
    if names & {"xl/workbook.bin", "content.xml"}:
        raise InputError(f"{path} is an xlsb or OpenDocument file; save it as xlsx or CSV.")
    return "xl/workbook.xml" in names


def read(path: Path) -> pa.Table:
    _check_extent(path)
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
            rows = _sheet(book, path).to_python()
    except CalamineError:
        raise InputError(f"{path} is not a readable workbook; save it again as xlsx.") from None
    head = [list(map(_text, row)) for row in rows[: layout.HEAD]]
    at = layout.header_position(head, path)
    columns = [
        pa.chunked_array([[_text(row[j]) for row in rows[at + 1 :]]], pa.string())
        for j in range(len(head[at]))
    ]
    return layout.named(head[at], columns, path)


def _check_extent(path: Path) -> None:
    """Refuse a sheet with a far-off cell, since a sheet is loaded as one full rectangle."""
    with zipfile.ZipFile(path) as archive:
        limits.check_size(sum(each.file_size for each in archive.infolist()), path)
        for member in archive.infolist():
            letters, height, tail = {b"A"}, 0, b""
            with archive.open(member) as stream:
                for chunk in limits.chunks(stream, path):
                    letters.update(_CELL.findall(tail + chunk))
                    height = max([height, *map(int, _ROW.findall(tail + chunk))])
                    tail = chunk[-32:]
            width = max(reduce(lambda n, letter: 26 * n + letter - 64, each, 0) for each in letters)
            limits.check_width(width, path)
            if width * height > MAX_CELLS:
                raise InputError(
                    f"A sheet of {path} spans more than the limit of {MAX_CELLS:,} cells; "
                    "delete what lies outside the table, or save it as CSV."
                )


def _sheet(book: CalamineWorkbook, path: Path) -> CalamineSheet:
    """Return the one visible sheet that holds a table."""
    shown = [each.name for each in book.sheets_metadata if each.visible == SheetVisibleEnum.Visible]
    load = partial(book.get_sheet_by_name, load_merged_cells=False)
    heights = {name: (sheet := load(name)).height for name in shown}
    tallest = max(heights.values(), default=0)
    tables = [name for name, height in heights.items() if height * _MINOR > tallest]
    if not tables:
        raise InputError(f"{path} is empty.")
    if tables[1:]:
        raise InputError(
            f"{path} has tables in the sheets {listed(tables)}; save the right one on its own."
        )
    return sheet if sheet.name == tables[0] else load(tables[0])


def _text(cell: object) -> str:
    """Write a cell as text. A workbook has only floats, so a whole one becomes an integer."""
    if not isinstance(cell, float):
        return str(cell)
    return str(int(cell)) if cell.is_integer() else repr(cell)
