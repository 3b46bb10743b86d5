"""Decide whether the mark in 1.234 or 1,234 sets off decimals or thousands.

Other cells of the file show which it is. The rule is such that adding or removing one row, or one
person's rows, can turn a reading into a refusal, but never into the other reading. A private fit
relies on that.
"""

from functools import cached_property, reduce

import pyarrow as pa
import pyarrow.compute as pc

_GROUP = r" '\x{2019}\x{a0}\x{2009}\x{202f}"
# By decimal mark: the marks between thousands, and the form of a number.
THOUSANDS = {".": f"[,{_GROUP}]", ",": f"[.{_GROUP}]"}
FORMS = {
    mark: rf"^[-+]?((\d+|[1-9]\d{{0,2}}({group}\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?$"
    for mark, group in THOUSANDS.items()
}
_OTHER = {".": ",", ",": "."}
# Enough cells to rule a reading out, which is far quicker than failing on all of them.
FIRST_CELLS = 200


class DecimalMarks:
    """The evidence that a file gives for the decimal mark of each column.

    `separator` is None for a format with numbers of its own, which never have a locale. `persons`
    says whose each row is, and all the rows of one person then count as one.
    """

    def __init__(
        self, columns: list[pa.ChunkedArray], separator: str | None, persons: pa.ChunkedArray | None
    ) -> None:
        self._columns, self._separator, self._persons = columns, separator, persons

    def is_shown(self, cells: pa.ChunkedArray, mark: str) -> bool:
        """Tell whether two or more of a column's first cells can only have this decimal mark."""
        return self._count_units(_shows(cells, mark)) > 1

    def of(self, cells: pa.ChunkedArray, fitting: list[str]) -> str | None:
        """Return the decimal mark of a column whose cells all fit the marks `fitting`, if clear."""
        if not fitting[1:]:
            if any(self.is_shown(part, fitting[0]) for part in (cells[:FIRST_CELLS], cells)):
                return fitting[0]
            # At most one cell shows the mark, so the file must agree with it.
            cells = cells.filter(pc.invert(_shows(cells, fitting[0])))
        used = [mark for mark in FORMS if _count(pc.match_substring(cells, mark))]
        if not used:
            return fitting[0]
        mark = None if used[1:] else self._of_file(has_points=used == ["."])
        return mark if mark in fitting else None

    def _of_file(self, has_points: bool) -> str | None:
        if has_points and self._separator is None:
            return "."
        # Semicolons go with decimal commas. Elsewhere a point is a decimal point by default, and
        # it takes two rows to overturn that.
        by_default = has_points and self._separator != ";"
        commas = self._rows_with_commas
        if by_default and not commas:
            return "."
        points = self._rows_with_points
        if by_default and points >= commas:
            return "."
        if commas > by_default and not points:
            return ","
        return "." if points and not commas else None

    @cached_property
    def _rows_with_commas(self) -> int:
        return self._rows_showing(",")

    @cached_property
    def _rows_with_points(self) -> int:
        return self._rows_showing(".")

    def _rows_showing(self, mark: str) -> int:
        # Without a comma, only several points in one cell can show a decimal comma.
        hint = r",|\..*\." if mark == "," else r"[.,]"
        shown = [
            _shows(pc.utf8_trim(column, " \t\xa0%\u2212"), mark)
            for column in self._columns
            if _count(pc.match_substring_regex(column, hint))
        ]
        return self._count_units(reduce(pc.or_, shown)) if shown else 0

    def _count_units(self, flags: pa.ChunkedArray) -> int:
        if self._persons is None:
            return _count(flags)
        return len(pc.utf8_trim_whitespace(self._persons[: len(flags)].filter(flags)).unique())


def _shows(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Tell whether each cell is a number with this decimal mark, and none with the other."""
    fits, other = (pc.match_substring_regex(cells, FORMS[each]) for each in (mark, _OTHER[mark]))
    return pc.and_not(fits, other).fill_null(False)


def _count(flags: pa.ChunkedArray) -> int:
    return int(pc.sum(flags).as_py() or 0)
