"""Find the table in a sheet of text: its header, and the rows and columns that hold something."""

import re
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from statistics import median_high

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from counterleak.core.errors import InputError
from counterleak.tables.readers.cells import MISSING_WORDS

# What pandas puts before the position of a column that has no name.
UNNAMED = "Unnamed: "
# The header is looked for in this many rows.
HEAD = 100
_NUMBER = r"^\W*\d[\d\W]*([eE][-+]?\d+)?$"
_TOTAL = re.compile(r"(grand )?totals?:?|sum(me)?:?|gesamt(summe)?:?", re.IGNORECASE)


def header_position(head: Sequence[Sequence[str]], path: Path) -> int:
    """Find the first row that is about as full as the table. Titles above it are emptier."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in head]
    if not any(filled):
        raise InputError(f"{path} is empty.")
    # The later half, since a short table may have more lines above it than in it.
    counts = [count for count in filled if count]
    usual = median_high(counts[len(counts) // 2 :])
    usual = max(usual, *counts[-2:]) if len(counts) < HEAD // 4 else usual
    # A saved index has no name, so a header may be one cell short.
    least = usual if usual <= 2 else min(usual - 1, 0.8 * usual)
    return next(n for n, row in enumerate(head) if filled[n] >= least or _names_all(row, usual))


def _names_all(row: Sequence[str], width: int) -> bool:
    """Tell whether a row names all columns but the first few, which are then a saved index."""
    named = [bool(cell.strip()) for cell in row]
    return len(row) == width and named == sorted(named) and 2 * sum(named) >= width > 2


def named(header: Sequence[str], columns: Sequence[pa.ChunkedArray], path: Path) -> pa.Table:
    """Name the columns, and drop empty rows, repeats of the header and empty margins."""
    names = [name.strip() for name in header]
    # Some programs underline the header with a row of dashes.
    blank = [pc.equal(pc.utf8_trim(each, " \t\xa0-"), "") for each in columns]
    repeats = [pc.equal(each, name) for each, name in zip(columns, header, strict=True)]
    kept = [j for j, name in enumerate(names) if name or not pc.all(blank[j], min_count=0).as_py()]
    grid = pa.table([columns[j] for j in kept], [names[j] or f"{UNNAMED}{j}" for j in kept])
    dropped = pc.or_(reduce(pc.and_, blank), reduce(pc.and_, repeats))
    if pc.any(dropped).as_py():
        grid = grid.filter(pc.invert(dropped))
    if _is_a_row(grid):
        raise InputError(f"{path} seems to start with data; add a header that names its columns.")
    if _has_second_header(grid):
        raise InputError(f"{path} seems to have a header of several rows; keep only one of them.")
    places: dict[str, int] = {}
    for j, name in zip(kept, grid.column_names, strict=True):
        # By position, because what was taken for a name may be somebody's value.
        if places.setdefault(name, j) != j and not columns[j].equals(columns[places[name]]):
            raise InputError(
                f"Columns {places[name] + 1} and {j + 1} of {path} have the same name; rename one."
            )
    # A column that is there twice with the same cells, as after a join, is read once.
    grid = grid.select([kept.index(j) for j in places.values()])
    if _ends_with_totals(grid):
        raise InputError(f"The last row of {path} seems to hold totals; remove it.")
    return grid


def _is_a_row(grid: pa.Table) -> bool:
    """Tell whether the names look like data: numbers, or values that recur further down."""
    given = [(j, name) for j, name in enumerate(grid.column_names) if not name.startswith(UNNAMED)]
    names = pd.Series([name.replace(",", ".") for _, name in given], dtype=object)
    numbers = pd.to_numeric(names, errors="coerce").to_numpy(dtype=float)
    is_number = np.isfinite(numbers)
    counted = numbers[is_number]
    # Columns may be numbered in even steps, as pandas does and as years are.
    steps = set(np.diff(counted).round(6))
    in_steps = len(steps) == 1 and 0 not in steps and (len(counted) > 2 or counted[0] == 0)
    like_data = [
        not in_steps if number else _comes_again(name, grid.column(j))
        for (j, name), number in zip(given, is_number, strict=True)
    ]
    return 2 * sum(like_data) >= len(like_data)


def _comes_again(name: str, column: pa.ChunkedArray) -> bool:
    return pc.any(pc.equal(pc.utf8_trim_whitespace(column), name)).as_py() is True


def _has_second_header(grid: pa.Table) -> bool:
    """Tell whether the first row has a different word above most columns of numbers."""
    tops = [
        column[0].as_py().strip()
        for column in (grid.columns if len(grid) > 3 else ())
        if pc.mean(pc.match_substring_regex(column[1:HEAD], _NUMBER)).as_py() > 0.6
    ]
    words = {top for top in tops if top.lower() not in MISSING_WORDS and not re.match(_NUMBER, top)}
    return len(words) > max(1, len(tops) / 2)


def _ends_with_totals(grid: pa.Table) -> bool:
    for column in grid.columns if len(grid) > 1 else ():
        last = column[-1].as_py()
        if _TOTAL.fullmatch(last.strip()) and pc.sum(pc.equal(column, last)).as_py() == 1:
            return any(not each[-1].as_py().strip() for each in grid.columns)
    return False
