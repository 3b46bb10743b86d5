"""Turn columns of text into numbers, booleans and categories.

What pandas can read comes out as pandas reads it, which is how a user's model will have met it.
"""

from collections.abc import Collection, Hashable, Mapping
from contextlib import suppress

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterleak.core.errors import InputError

# What pandas takes for a missing value in any column.
MISSING = {"", "NA", "N/A", "n/a", "<NA>", "#NA", "#N/A", "#N/A N/A", "NULL", "null", "None"}
MISSING |= {"NaN", "nan", "-NaN", "-nan", "1.#IND", "-1.#IND", "1.#QNAN", "-1.#QNAN", r"\N"}
# In lower case, what means that among numbers. Among words, "?" is a category like any other.
GAPS = {each.lower() for each in MISSING} | {"?", ".", "-", "--", "–", "—", "missing", "n.a."}
GAPS |= {"#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"}

_GROUP = r" '\x{2019}\x{a0}\x{2009}\x{202f}"
# By decimal mark: the marks between thousands, and the form of a number.
_THOUSANDS = {".": f"[,{_GROUP}]", ",": f"[.{_GROUP}]"}
_FORMS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, group in _THOUSANDS.items()
}
# Enough cells to rule a reading out, which is far quicker than failing on all of them.
_TRIED = 200


def typed(
    grid: pa.Table,
    text: Mapping[Hashable, Collection[str]],
    parsed: Collection[Hashable],
    separator: str | None,
    what: str,
) -> pd.DataFrame:
    """Only the `parsed` columns change, and those in `text` only get their missing values.

    `separator` is None for a format that has numbers of its own, which never have a locale.
    """
    columns, undecided, marks = {}, {}, set()
    for name, column in zip(grid.column_names, grid.columns, strict=True):
        if name not in parsed:
            columns[name] = column
        elif name in text:
            columns[name] = _as_text(column, text[name])
        else:
            columns[name], fitting = _parse(column)
            if fitting[1:]:
                undecided[name] = column
            else:
                marks.update(fitting)
    for name, column in undecided.items():
        cells = _bare(column)
        mark = _likely_mark(cells, marks, separator)
        if mark is None:
            raise InputError(
                f"Column {name!r} of {what} has a mark before three digits, which may set off "
                "thousands or decimals; save it with decimal points and no thousands separators."
            )
        columns[name] = _localised(cells, mark)
    frame: pd.DataFrame = pa.table(columns).to_pandas(split_blocks=True)
    # Arrow has None for a missing boolean, where pandas has NaN, and lends its memory read-only.
    for name in frame.select_dtypes("object", exclude="string"):
        frame[name] = frame[name].where(frame[name].notna(), float("nan"))
    return frame.copy()


def _parse(column: pa.ChunkedArray) -> tuple[pa.ChunkedArray, list[str]]:
    """The values, and the decimal marks that they could have been written with, if that matters."""
    first = _bare(column[:_TRIED])
    if _plain(first) is None and not _marks(first) and _flags(first) is None:
        return _as_text(column, ()), []
    numbers = _plain(column)
    if numbers is not None and "," not in _marks(first):
        return numbers, ["."] if pa.types.is_floating(numbers.type) else []
    if numbers is not None and pa.types.is_integer(numbers.type):
        return numbers, []
    cells = _bare(column)
    if (numbers := _plain(cells)) is not None:
        has_point = pc.any(pc.match_substring(cells, ".")).as_py()
        return numbers, (_marks(cells) or ["."]) if has_point else []
    if marks := _marks(cells):
        has_mark = pc.any(pc.match_substring_regex(cells, "[.,]")).as_py()
        if (numbers := _localised(cells, marks[0])) is not None:
            return numbers, marks if has_mark else []
    flags = _flags(cells)
    return _as_text(column, ()) if flags is None else flags, []


def _bare(column: pa.ChunkedArray) -> pa.ChunkedArray:
    cells = pc.replace_substring(pc.utf8_lower(pc.utf8_trim_whitespace(column)), "\u2212", "-")
    return pc.if_else(pc.is_in(cells, pa.array(GAPS)), None, cells)


def _plain(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    for kind in (pa.int64(), pa.float64()):
        with suppress(pa.ArrowInvalid):
            cells[:_TRIED].cast(kind)
            numbers = cells.cast(kind)
            # Long IDs would run together as floats, which is also what gaps make of integers.
            inexact = kind == pa.float64() or numbers.null_count
            if inexact and (pc.max(numbers).as_py() or 0) > 2**53 and _all(cells, r"^\d+$"):
                return None
            return numbers
    return None


def _marks(cells: pa.ChunkedArray) -> list[str]:
    return [mark for mark, form in _FORMS.items() if _all(cells, form)]


def _all(cells: pa.ChunkedArray, pattern: str) -> bool:
    parts = (pc.match_substring_regex(part, pattern) for part in (cells[:_TRIED], cells))
    return all(pc.all(part, min_count=0).as_py() for part in parts)


def _localised(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray | None:
    digits = pc.replace_substring_regex(cells, rf"^\+|{_THOUSANDS[mark]}", "")
    return _plain(pc.replace_substring(digits, mark, "."))


def _likely_mark(cells: pa.ChunkedArray, marks: set[str], separator: str | None) -> str | None:
    """In 1.234 or 1,234 the mark may be either, and the `marks` of the other columns say which."""
    has_points = _plain(cells) is not None
    if has_points and separator is None:
        return "."
    if len(marks) == 1:
        return next(iter(marks))
    # Semicolons go with decimal commas.
    return "." if has_points and separator != ";" else None


def _flags(cells: pa.ChunkedArray) -> pa.ChunkedArray | None:
    return pc.equal(cells, "true") if _all(cells, "^(true|false)$") else None


def _as_text(column: pa.ChunkedArray, known: Collection[str]) -> pa.ChunkedArray:
    """A word such as None stays a category where it is known to be one."""
    # Columns are kept as text for the sake of their digits. Booleans are still booleans.
    if len(column) and _all(column, "^(True|False)$"):
        return pc.equal(column, "True")
    missing = pa.array(MISSING - set(known), pa.string())
    return pc.if_else(pc.is_in(pc.utf8_trim_whitespace(column), missing), None, column)
