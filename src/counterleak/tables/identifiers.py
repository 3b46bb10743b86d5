"""Recognise columns that identify somebody or something, by their names and their values."""

import re
from collections.abc import Collection, Hashable

import pandas as pd
from pandas.api import types

# With fewer different values than this, a column is a category whatever it is called.
MANY = 50
# The number of distinct values whose text is examined.
SAMPLED = 2_000
_FEW = 12

_PEOPLE = (
    "(cust|customer|client|user|patient|person|applicant|member|borrower|employee|student"
    "|subject|holder|policyholder)"
)
_ID_NAME = re.compile(
    r"\b(id|uu?id|guid|ssn|iban|(user|cust|customer|client|member|loan|row|patient|case)id)\b"
    r"|^(customer|client|user|patient|person|applicant|e ?mail)$"
)
# These words name counts and ranks too, so nearly every value must differ.
_SERIAL_NAME = re.compile(r"\b(no|nr|number|key|ref|reference)$|^(index|row|level 0)$")
_PERSON_ID = re.compile(rf"\b{_PEOPLE} ?(id|no|nr|nbr|num|number|key|ref)$|\b(ssn|mrn)$")
# These may head a type or a size too, so the column must have more than a few values.
_BARE_ID = re.compile(rf"^({_PEOPLE}|id|account|acct|household)$")
_PERSONAL_NAME = re.compile(
    rf"\b(first|last|given|family|middle|maiden|full|sur|fore|nick|f|l|{_PEOPLE}) ?(names?|nm)\b"
    rf"|\b(name|{_PEOPLE}) (first|last)$"
    r"|\b(vorname|nachname|familienname|pr[eé]nom|nom de famille"
    r"|apellidos?|cognome|sobrenome|voornaam|achternaam)\b"
)
# These may head a list of products or ranks too, so the column must have many values.
_BARE_NAME = re.compile(r"^(names?|first|last|nom|nombre|nome|naam)$")
POSTCODE_NAME = re.compile("zip|post|plz|code|fips")

_MONTH = r"(jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\.?"
DATE_TEXT = (
    r"((19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)?\d\d"
    rf"|(19|20)\d\d[-/](0[1-9]|1[0-2])|(\d\d?\.?[- ]?)?{_MONTH}[- ]?(\d\d?,? )?(19|20)?\d\d)"
    r"([ t]\d\d?:\d\d.*)?"
)
# A serial number with a prefix, a hash or UUID, or an e-mail address.
_ID_TEXT = r"[a-z]+[-_]?\d{3,}|[0-9a-f-]{16,}|\S+@\S+"


def words_of(name: object) -> str:
    """Split a column's name into lower-case words: "customerID" becomes "customer id"."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", str(name)).lower().strip()


def is_named_id(words: str, distinct: int, count: int) -> bool:
    """Tell whether a column of this name, with `distinct` values in `count` cells, is an ID."""
    if _ID_NAME.search(words):
        return distinct == count or _has_few_rows_each(distinct, count)
    return bool(_SERIAL_NAME.search(words)) and distinct > max(MANY, 0.9 * count)


def is_personal_name(words: str, distinct: int) -> bool:
    """Tell whether a text column of this name holds people's first or last names."""
    return bool(_PERSONAL_NAME.search(words) or (_BARE_NAME.search(words) and distinct > _FEW))


def named_levels(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the levels of the index that have a name of their own, as an ID there does."""
    levels = {
        name: rows.index.get_level_values(level).to_numpy()
        for level, name in enumerate(rows.index.names)
        if name is not None and name not in rows.columns
    }
    return pd.DataFrame(levels, index=pd.RangeIndex(len(rows)))


def repeating_ids(rows: pd.DataFrame, features: Collection[Hashable]) -> list[Hashable]:
    """Return the columns that look like an ID of which some value occurs in several rows."""
    return [name for name, column in rows.items() if _repeats(name, column, name in features)]


def _repeats(name: Hashable, column: pd.Series, is_feature: bool) -> bool:
    words = words_of(name)
    is_named = any(each.search(words) for each in (_ID_NAME, _SERIAL_NAME, _PERSON_ID, _BARE_ID))
    if not is_named and (is_feature or types.is_numeric_dtype(column)):
        return False
    cells = column.dropna()
    distinct = cells.unique()
    if len(distinct) == len(cells) or (types.is_float_dtype(cells) and (cells % 1).any()):
        return False
    if _PERSON_ID.search(words) or (_BARE_ID.search(words) and len(distinct) > _FEW):
        return True
    if not _has_few_rows_each(len(distinct), len(cells)) or POSTCODE_NAME.search(words):
        return False
    sample = pd.Series(distinct[:SAMPLED]).astype(str).str.strip().str.lower()
    is_id = sample.str.fullmatch(_ID_TEXT) & ~sample.str.fullmatch(DATE_TEXT)
    return bool(is_named or is_id.mean() > 0.8)


def _has_few_rows_each(distinct: int, count: int) -> bool:
    """Tell a customer's ID, which has a few rows, from a branch's, which has a great many."""
    return distinct > max(MANY, count / 50)
