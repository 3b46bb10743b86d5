"""Turn columns of text into numbers, booleans and categories.

What pandas can read comes out as pandas reads it, which is how a user's model will have met it.
"""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterleak.core.errors import InputError
from counterleak.tables.readers.marks import FIRST_CELLS, FORMS, THOUSANDS, DecimalMarks

# What pandas takes for a missing value in any column.
MISSING = {"", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"}
MISSING |= {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", r"\N"}
# What means a missing value among numbers, in lower case. Among words, "?" is a category.
MISSING_WORDS = {each.lower() for each in MISSING}
MISSING_WORDS |= {"?", ".", "-", "--", "–", "—", "missing", "n.a."}
MISSING_WORDS |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}


def typed(
    grid: pa.Table,
    text: Mapping[Hashable, Collection[str]],
    parsed: Collection[Hashable],
    separator: str | None,
    what: str,
    categorical: Collection[Hashable] = (),
    person: Hashable | None = None,
) -> pd.DataFrame:
    """Convert the `parsed` columns of a grid of text. Those in `text` only get missing values.

    `separator` is None for a format that has numbers of its own, which never have a locale.
    In `categorical` columns, codes are numbers, but a cell such as 5% is a name.
    """
    persons = None if person is None else grid.column(person)
    columns, marks = {}, DecimalMarks(grid.columns, separator, persons)
    for name, column in zip(grid.column_names, grid.columns, strict=True):
        if name not in parsed:
            columns[name] = column
        elif name in text or (name in categorical and _has_percent(_bare(column))):
            columns[name] = _as_text(column, text.get(name, ()))
        elif (values := _parse(column, marks)) is not None:
            columns[name] = values
        else:
            raise InputError(
                f"Column {name!r} of {what} has a mark before three digits, which may set off "
                "thousands or decimals; save the whole file with decimal points and no thousands "
                "separators."
            )
    frame: pd.DataFrame = pa.table(columns).to_pandas(split_blocks=True)
    # Arrow has None for a missing boolean, where pandas has NaN, and lends its memory read-only.
    for name in frame.select_dtypes("object", exclude="string"):
        frame[name] = frame[name].where(frame[name].notna(), float("nan"))
    return frame.copy()


def _parse(column: pa.ChunkedArray, marks: DecimalMarks) -> pa.ChunkedArray | None:
    """Return the column's values, or None if its decimal mark is unclear."""
    first = _without_percent(_bare(column[:FIRST_CELLS]))
    if _plain(first) is None and not _marks(first) and _flags(first) is None:
        return _as_text(column, ())
    numbers = _plain(column)
    if numbers is not None and pa.types.is_integer(numbers.type):
        return numbers
    if numbers is not None and marks.is_shown(first, "."):
        return numbers
    cells = _without_percent(_bare(column))
    if numbers is None:
        numbers = _plain(cells)
    # A word such as "inf" is a number too, though it has no mark.
    if fitting := _marks(cells) or (["."] if numbers is not None else []):
        if (mark := marks.of(cells, fitting)) is None:
            return None
        if mark == "," or numbers is None:
            numbers = _localised(cells, mark)
    if numbers is not None:
        return numbers
    flags = _flags(cells)
    return _as_text(column, ()) if flags is None else flags


def _has_percent(cells: pa.ChunkedArray) -> bool:
    return cells.null_count < len(cells) and _all(cells, r"\d[ \x{a0}\x{202f}]?%$")


def _without_percent(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Read 14.9% as 14.9, if every cell has the sign. Among plain numbers it might mean 0.149."""
    return pc.utf8_rtrim(cells, "% \xa0\u202f") if _has_percent(cells) else cells


def _bare(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Trim the cells, put them in lower case, and turn words for a missing value into nulls."""
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(column)), "\u2212", "-")
    return pc.if_else(pc.is_in(cells, pa.array(MISSING_WORDS)), None, cells)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    """Return the cells as integers or floats, or None if any is no plain number."""
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:FIRST_CELLS].cast(kind)
            numbers = cells.cast(kind)
            # Long IDs would collide as floats, which integers become if a value is missing.
            inexact = kind == pa.float64() or numbers.null_count
            if inexact and (pc.max(numbers).as_py() or 0) > 2**53 and _all(cells, r"^\d+$"):
                return None
            return numbers
    return None


def _marks(cells: pa.ChunkedArray) -> list[str]:
    """Return the decimal marks under which every cell is a number."""
    return [mark for mark, form in FORMS.items() if _all(cells, form)]


def _all(cells: pa.ChunkedArray, pattern: str) -> bool:
    parts = (pc.match_substring_regex(part, pattern) for part in (cells[:FIRST_CELLS], cells))
    return all(pc.all(part, min_count=0).as_py() for part in parts)


def _localised(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray | None:
    digits = pc.replace_substring_regex(cells, rf"^\+|{THOUSANDS[mark]}", "")
    return _plain(pc.replace_substring(digits, mark, "."))


def _flags(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    return pc.equal(cells, "true") if _all(cells, "^(true|false)$") else None


def _as_text(column: pa.ChunkedArray, known: Collection[str]) -> pa.ChunkedArray:
    """Return the text with its missing values. A word such as None stays if it is `known`."""
    missing = pa.array(MISSING - set(known), pa.string())
    column = pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), missing), None, column)
    # Columns are kept as text for the sake of their digits. Booleans are still booleans.
    if column.null_count < len(column) and _all(column, "^(True|False)$"):
        return pc.equal(column, "True")
    return column
