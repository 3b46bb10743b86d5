"""Tell columns that describe people from IDs, names, dates, prose and damaged numbers."""

import re
from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.schema import Kind
from counterleak.core.types import Floats
from counterleak.tables.identifiers import (
    DATE_TEXT,
    MANY,
    POSTCODE_NAME,
    SAMPLED,
    is_named_id,
    is_personal_name,
    words_of,
)

ID, NAME, DATE, PROSE, EMPTY = "an ID", "a name", "a date", "free text", "empty"

_DATE_NAME = re.compile(r"\b(date|datetime|timestamp|dob)\b|\b(at|on|dt)$")
# The years 1927 to 2064 as a spreadsheet counts days, and 1973 onwards as Unix counts seconds.
_SERIAL_DAYS, _LEAST_SECONDS = (10_000, 60_000), 1e8
# The years 2010 to 2029. Whatever the name, no amount stays in so narrow a band, but postcodes do.
_RECENT_DAYS = 40_179, 47_482
_NUMBERS = ("integer", "floating", "mixed-integer-float")


def recognise(name: object, column: pd.Series) -> str | None:
    """Return what the column is, such as an ID or a date, or None for an ordinary feature."""
    cells, words = column.dropna(), words_of(name)
    if not len(cells):
        return EMPTY
    content = types.infer_dtype(cells)
    if content.startswith(("date", "period")):
        return DATE
    if content == "string":
        distinct = cells.unique()
        size, totals = (len(distinct), len(cells)), _traits(distinct[:SAMPLED]).sum(axis=0)
        found = _of_text(words, *size, totals)
        # Damaged numbers vary as much as IDs do. They stay, so that the fault is reported.
        if found in (ID, PROSE) and not is_named_id(words, *size) and number_fault(cells):
            return None
        return found
    return _of_numbers(words, cells) if content in _NUMBERS else None


def is_borderline(name: object, column: pd.Series) -> bool:
    """Tell whether removing one cell could change whether `recognise` finds a feature."""
    cells, words = column.dropna(), words_of(name)
    if len(cells) < 2:
        return len(cells) == 1
    content = types.infer_dtype(cells)
    if content == "string":
        verdicts = [_of_text(words, *each) for each in _text_neighbours(cells)]
    elif content in _NUMBERS:
        verdicts = [_of_numbers(words, each) for each in _number_neighbours(cells)]
    else:
        return False
    return len({each is None for each in (recognise(name, cells), *verdicts)}) > 1


def _traits(values: object) -> Floats:
    """Return for each text: 1, whether it is a date, whether it has a digit, its word count."""
    text = pd.Series(values, dtype="string").str.strip().str.lower()
    found = text.str.fullmatch(DATE_TEXT), text.str.contains(r"\d"), text.str.count(r"\s+") + 1
    return np.column_stack([np.ones(len(text)), *(each.to_numpy(float) for each in found)])


def _of_text(words: str, distinct: int, count: int, totals: Floats) -> str | None:
    """Recognise a text column. `totals` adds up the traits of a sample of its distinct values."""
    dates, with_digits, length = totals[1:] / totals[0]
    if dates > 0.8:
        return DATE
    if is_named_id(words, distinct, count):
        return ID
    # In a small table, half of the job titles may well differ.
    share = 0.5 if with_digits > 0.5 else 0.8
    if _mostly_distinct(distinct, count, share) or (distinct > MANY and length > 12):
        return PROSE if length >= 1.5 else ID
    return NAME if is_personal_name(words, distinct) else None


def _text_neighbours(cells: pd.Series) -> Iterator[tuple[int, int, Floats]]:
    """Yield all that `_of_text` could be given once one of the cells is removed."""
    codes, values = pd.factorize(cells)
    distinct, count, once = len(values), len(cells) - 1, np.bincount(codes) == 1
    traits = _traits(values[: SAMPLED + 1])
    sample, totals = traits[:SAMPLED], traits[:SAMPLED].sum(axis=0)
    if distinct <= SAMPLED:
        if not once.all():
            yield distinct, count, totals
        for lost in np.unique(sample[once], axis=0):
            yield distinct - 1, count, totals - lost
        return
    # Any value may leave the sample, and the next one then takes its place.
    for lost in np.unique(traits, axis=0):
        for left in np.unique(distinct - once).tolist():
            yield left, count, totals - lost + traits[-1]


def _of_numbers(words: str, cells: pd.Series) -> str | None:
    low, high = float(cells.min()), float(cells.max())
    in_days = _SERIAL_DAYS[0] <= low and high <= _SERIAL_DAYS[1]
    if _DATE_NAME.search(words) and (in_days or low >= _LEAST_SECONDS):
        return DATE
    if not is_whole(cells):
        return None
    distinct, count = cells.nunique(), len(cells)
    if low >= 1e7 and distinct > 12 and _is_year_month_day(cells).all():
        return DATE
    if is_named_id(words, distinct, count):
        return ID
    recent = _RECENT_DAYS[0] <= low and high <= _RECENT_DAYS[1]
    if recent and distinct > MANY and not POSTCODE_NAME.search(words):
        return DATE
    # Amounts repeat by chance. Values this dense would have some twenty repeats, so none means IDs.
    is_dense = count**2 / 2 > 20 * (high - low + 1)
    # Amounts also differ in their number of digits, which long IDs do not.
    is_uniform = low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return ID if distinct == count > MANY and low >= 0 and (is_dense or is_uniform) else None


def _number_neighbours(cells: pd.Series) -> Iterator[pd.Series]:
    """Yield the cells less one, for each kind of cell that `_of_numbers` tells apart."""
    cells = pd.to_numeric(cells).reset_index(drop=True)
    numbers, repeated = cells.astype(float), cells.duplicated(keep=False)
    odd = (numbers % 1 != 0, ~_is_year_month_day(numbers), repeated)
    special = {numbers.idxmin(), numbers.idxmax(), *(each.idxmax() for each in odd)}
    ordinary = cells.index[~repeated & ~cells.index.isin(special)][:1]
    for row in {*special, *ordinary}:
        yield cells.drop(index=row)


def _is_year_month_day(cells: pd.Series) -> pd.Series:
    """Tell whether each number is a date such as 20210131."""
    cells = cells.astype(float)
    year, month, day = cells // 10_000, cells // 100 % 100, cells % 100
    return year.between(1900, 2099) & month.between(1, 12) & day.between(1, 31)


def is_whole(column: pd.Series) -> bool:
    numbers = column.dropna().to_numpy(dtype=float)
    return bool(len(numbers) and np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def _mostly_distinct(distinct: int, count: int, share: float = 0.5) -> bool:
    return distinct > max(share * count, MANY) or distinct == count > 20


def number_fault(column: pd.Series) -> str | None:
    """Describe the first row that keeps a column of numbers from being read as numbers."""
    counts = column.value_counts()
    cells = pd.Series(counts.index, dtype=str)
    if cells[:SAMPLED].str.contains(r"^\W{0,3}\d").mean() < 0.5:
        return None
    is_number = pd.to_numeric(cells, errors="coerce").notna().to_numpy()
    is_formatted = cells.str.fullmatch(r"\W{0,3}\d[\d.,'\s]*\W{0,2}").to_numpy(dtype=bool)
    many, lone = len(counts) > 12, len(counts) > 2 and counts[~is_number].sum() == 1
    if (is_formatted & ~is_number).any() and (is_number | is_formatted).mean() > 0.9 and many:
        problem, culprits = "a unit or an odd separator", is_formatted & ~is_number
    elif (lone and len(column) > MANY) or (many and 0.8 < is_number.mean() < 1):
        problem, culprits = "text", ~is_number
    elif is_number.all() and _mostly_distinct(len(counts), counts.sum()):
        problem, culprits = "a number saved as text", ~cells.str.isdecimal().to_numpy(dtype=bool)
    else:
        return None
    if not culprits.any():
        return None
    return f"row {np.argmax(column.isin(cells[culprits])) + 1:,} holds {problem}"


def kinds_of(rows: pd.DataFrame, declared: Mapping[str, Kind], what: str) -> dict[str, Kind]:
    """Return the kinds that dtypes do not settle, for a table that has no model to go by."""
    kinds = dict(declared)
    for name, column in rows.items():
        content = None if str(name) in declared else types.infer_dtype(column)
        # One file has 12.0 where another has 12.
        if content == "floating" and is_whole(column):
            kinds[str(name)] = "integer"
        elif content == "string" and (fault := number_fault(column)):
            raise InputError(
                f"Column {name!r} of {what} looks numeric, but {fault}; write plain numbers and "
                "leave missing ones empty, or declare it categorical or no feature in the config."
            )
    return kinds
