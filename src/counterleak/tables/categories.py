"""Give each category one spelling, however it was typed."""

import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from pandas.api import types

from counterleak.core.dtypes import cast
from counterleak.core.schema import class_name

# By column, a map from each category as plain text to the form in which the model knows it.
Spellings = Mapping[Hashable, Mapping[str, Any]]

_TYPESET = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc`", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2212", "-")
    | dict.fromkeys("\xad\u200b\ufeff")
)
# Punctuation counts only where it may carry meaning: A+ is not A-, and 1-2 is neither 1.2 nor 12.
_JOINS = re.compile(r"(?<=[^\W\d_])[-_., ]+(?=[^\W\d_])")
_IGNORED = re.compile(r"^'|(?<=[^\W\d_])'(?=[^\W\d_])|(?<=\w)\.$")
# Codes up to this long that differ in case, like the ratings Aa and AA, are two if both are common.
_SHORT, _COMMON = 3, 0.1


def spellings_of(categories: Mapping[Any, Iterable[Any]]) -> Spellings:
    """Return the spellings of the categories that are listed for each column."""
    return {name: {class_name(each): each for each in known} for name, known in categories.items()}


def own_spellings(rows: pd.DataFrame) -> Spellings:
    """Return spellings that give each value in `rows` its own type.

    One odd cell turns a file's whole column into text, and these turn the other cells back.
    """
    return spellings_of({name: column.dropna().unique().tolist() for name, column in rows.items()})


def usual_spellings(rows: pd.DataFrame) -> Spellings:
    """Map texts that differ only in spaces, case, punctuation or Unicode form to the commonest."""
    return {
        name: _usual(column)
        for name, column in rows.items()
        if types.infer_dtype(column, skipna=True) == "string"
    }


def training_spellings(rows: pd.DataFrame, known: Spellings, private: bool = False) -> Spellings:
    """Return the `known` spellings, and the commonest ones for the other columns of text.

    A private fit gets only the known ones, since one row can decide which is the commonest.
    """
    return known if private else {**usual_spellings(rows), **known}


def speller(
    rows: pd.DataFrame, known: Spellings | None = None
) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Return a function that spells the categories of any frame as `rows` do.

    Given `known` spellings, `rows` must hold categories only, and each value is taken as it is.
    """
    spellings = usual_spellings(rows) if known is None else {**own_spellings(rows), **known}
    return partial(respell, spellings=spellings)


def _usual(column: pd.Series) -> dict[str, str]:
    commonest: dict[str, tuple[str, int]] = {}
    usual: dict[str, str] = {}
    counts = column.value_counts()
    for text, count in zip(counts.index.tolist(), counts.tolist(), strict=True):
        key = _folded(text)
        form, most = commonest.setdefault(key, (text, count))
        is_code = len(key) <= _SHORT and key not in ("yes", "no") and (text + form).isascii()
        usual.setdefault(class_name(text), text if is_code and count > _COMMON * most else form)
    return usual


def respell(rows: pd.DataFrame, spellings: Spellings) -> pd.DataFrame:
    """Write each category as `spellings` has it, since an encoder silently ignores other forms."""
    rows = rows.copy(deep=False)
    for name, known in spellings.items():
        if name in rows.columns:
            cells = {cell: class_name(cell) for cell in rows[name].dropna().unique()}
            loose = {} if known.keys() >= set(cells.values()) else _unambiguous(known)
            usual = {
                cell: known[plain] if plain in known else loose.get(_folded(unpadded(plain)), cell)
                for cell, plain in cells.items()
            }
            if any(cell != wanted for cell, wanted in usual.items()):
                dtype, column = rows[name].dtype, rows[name].map(usual)
                is_category = isinstance(dtype, pd.CategoricalDtype)
                rows[name] = cast(column, dtype) if is_category else column
    return rows


def _unambiguous(known: Mapping[str, Any]) -> dict[str, Any]:
    """Return the forms by their folded spelling, for those that no other form shares."""
    forms_by_key: dict[str, set[Any]] = {}
    for plain, form in known.items():
        forms_by_key.setdefault(_folded(unpadded(plain)), set()).add(form)
    return {key: forms.pop() for key, forms in forms_by_key.items() if len(forms) == 1}


def unpadded(text: str) -> str:
    """Drop the zeros in front of a numeric code, as a spreadsheet does."""
    return (text.lstrip("0") or "0") if text.isdecimal() else text


def _folded(text: str) -> str:
    """Reduce a text to what stays the same among the spellings of one category."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPESET)
    return _JOINS.sub(" ", _IGNORED.sub("", " ".join(plain.split())))
