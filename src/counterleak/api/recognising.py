"""Tell columns that describe people from IDs, dates, prose and damaged numbers."""

import re
from collections.abc import Mapping

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.schema import Kind

ID, DATE, PROSE, EMPTY = "an ID", "a date", "free text", "empty"

_ID_NAME = re.compile(
    r"\b(id|uu?id|guid|ssn|iban|(user|cust|customer|client|member|loan|row|patient|case)id)\b"
    r"|^(customer|client|user|patient|person|applicant|e ?mail)$"
)
# These words name counts and ranks too, so nearly every value must differ.
_SERIAL_NAME = re.compile(r"\b(no|nr|number|key|ref|reference)$|^(index|row|level 0)$")
_DATE_NAME = re.compile(r"\b(date|datetime|timestamp|dob)\b|\b(at|on|dt)$")
_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
_DATE = (
    r"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)?\d\d"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?(19|20)?\d\d)"
    r"([ t]\d\d?:\d\d.*)?"
)
_YEAR_MONTH_DAY = r"(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
# The years 1927 to 2064 as a spreadsheet counts days, and 1973 onwards as Unix counts seconds.
_SERIAL_DAYS, _LEAST_SECONDS = (10_000, 60_000), 1e8
# The years 2010 to 2029. Whatever the name, no amount stays in so narrow a band, but postcodes do.
_RECENT_DAYS, _CODE_NAME = (40_179, 47_482), re.compile("zip|post|plz|code|fips")
# With fewer different values than this, a column is a category whatever it is called.
_MANY = 50
_SAMPLED = 2_000


def recognise(name: object, column: pd.Series) -> str | None:
    """What the column is, if it is no ordinary feature."""
    cells = column.dropna()
    if not len(cells):
        return EMPTY
    content = types.infer_dtype(cells)
    if content.startswith(("date", "period")):
        return DATE
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower().strip()
    if content == "string":
        return _of_text(words, cells)
    if content in ("integer", "floating"):
        return _of_numbers(words, cells)
    return None


def _of_text(words: str, cells: pd.Series) -> str | None:
    distinct = pd.Series(cells.unique(), dtype="string")
    sample = distinct[:_SAMPLED].str.strip().str.lower()
    if sample.str.fullmatch(_DATE).mean() > 0.8:
        return DATE
    if _is_named_id(words, len(distinct), len(cells)):
        return ID
    length = sample.str.count(r"\s+").mean() + 1
    # In a small table, half of the job titles may well differ.
    share = 0.5 if sample.str.contains(r"\d").mean() > 0.5 else 0.8
    varied = _mostly_distinct(len(distinct), len(cells), share)
    if (varied or (len(distinct) > _MANY and length > 12)) and not number_fault(cells):
        return PROSE if length >= 1.5 else ID
    return None


def _of_numbers(words: str, cells: pd.Series) -> str | None:
    low, high = float(cells.min()), float(cells.max())
    in_days = _SERIAL_DAYS[0] <= low and high <= _SERIAL_DAYS[1]
    if _DATE_NAME.search(words) and (in_days or low >= _LEAST_SECONDS):
        return DATE
    if not is_whole(cells):
        return None
    distinct, count = cells.nunique(), len(cells)
    if low >= 1e7 and high < 1e8 and distinct > 12:
        digits = cells.iloc[:_SAMPLED].astype("int64").astype(str)
        if digits.str.fullmatch(_YEAR_MONTH_DAY).all():
            return DATE
    if _is_named_id(words, distinct, count):
        return ID
    recent = _RECENT_DAYS[0] <= low and high <= _RECENT_DAYS[1]
    if recent and distinct > _MANY and not _CODE_NAME.search(words):
        return DATE
    # Amounts repeat by chance. These would have done so some twenty times, and never do.
    crowded = count**2 / 2 > 20 * (high - low + 1)
    # Nor do amounts all have the same great number of digits.
    uniform = low >= 1e8 and len(f"{low:.0f}") == len(f"{high:.0f}")
    return ID if distinct == count > _MANY and low >= 0 and (crowded or uniform) else None


def is_whole(column: pd.Series) -> bool:
    numbers = column.dropna().to_numpy(dtype=float)
    return bool(len(numbers) and np.isfinite(numbers).all() and (numbers == numbers.round()).all())


def _is_named_id(words: str, distinct: int, count: int) -> bool:
    if _ID_NAME.search(words):
        # A customer may have several rows, but a branch has a great many.
        return distinct == count or distinct > max(_MANY, count / 50)
    return bool(_SERIAL_NAME.search(words)) and distinct > max(_MANY, 0.9 * count)


def _mostly_distinct(distinct: int, count: int, share: float = 0.5) -> bool:
    return distinct > max(share * count, _MANY) or distinct == count > 20


def number_fault(column: pd.Series) -> str | None:
    """For text that is meant to be numbers: the first row that prevents it, and why."""
    counts = column.value_counts()
    cells = pd.Series(counts.index, dtype=str)
    if cells[:_SAMPLED].str.contains(r"^\W{0,3}\d").mean() < 0.5:
        return None
    is_number = pd.to_numeric(cells, errors="coerce").notna().to_numpy()
    is_formatted = cells.str.fullmatch(r"\W{0,3}\d[\d.,'\s]*\W{0,2}").to_numpy(dtype=bool)
    many, lone = len(counts) > 12, len(counts) > 2 and counts[~is_number].sum() == 1
    if (is_formatted & ~is_number).any() and (is_number | is_formatted).mean() > 0.9 and many:
        problem, culprits = "a unit or an odd separator", is_formatted & ~is_number
    elif (lone and len(column) > _MANY) or (many and 0.8 < is_number.mean() < 1):
        problem, culprits = "text", ~is_number
    elif is_number.all() and _mostly_distinct(len(counts), counts.sum()):
        problem, culprits = "a number saved as text", ~cells.str.isdecimal().to_numpy(dtype=bool)
    else:
        return None
    if not culprits.any():
        return None
    return f"row {np.argmax(column.isin(cells[culprits])) + 1:,} holds {problem}"


def kinds_of(rows: pd.DataFrame, declared: Mapping[str, Kind], what: str) -> dict[str, Kind]:
    """The kinds that dtypes do not settle, where there is no model to go by."""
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
