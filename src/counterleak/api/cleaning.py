"""Catch columns that would be misread without anyone noticing."""

import unicodedata
from collections import Counter
from collections.abc import Collection, Hashable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError
from counterleak.core.schema import class_name

# By column: each category's form as the model knows it, under its plain spelling.
Spellings = Mapping[Hashable, Mapping[str, Any]]


def check_text_columns(rows: pd.DataFrame, declared: Collection[str], what: str) -> None:
    """Text is taken for categories, which is wrong for damaged numbers, IDs, dates and prose."""
    for name, column in rows.items():
        if str(name) in declared or types.infer_dtype(column, skipna=True) != "string":
            continue
        counts = column.value_counts()
        cells = pd.Series(counts.index, dtype=str)
        is_number = pd.to_numeric(cells, errors="coerce").notna().to_numpy()
        is_formatted = cells.str.fullmatch(r"\W{0,3}\d[\d.,'\s]*\W{0,2}").to_numpy(dtype=bool)
        many = len(counts) > 12
        if (is_formatted & ~is_number).any() and (is_number | is_formatted).mean() > 0.9 and many:
            problem, culprits = "a decimal comma, a separator or a unit", is_formatted & ~is_number
        elif many and is_number.mean() > 0.8 and not is_number.all():
            problem, culprits = "text", ~is_number
        elif len(counts) > max(0.5 * counts.sum(), 50):
            raise InputError(
                f"Column {name!r} of {what} has different text in most rows, like an ID, a date or "
                "a comment; leave it out of the features, or declare its kind in the config."
            )
        else:
            continue
        row = np.argmax(column.isin(cells[culprits])) + 1
        raise InputError(
            f"Column {name!r} of {what} looks numeric, but row {row:,} holds {problem}; write "
            "plain numbers and leave missing ones empty, or declare it categorical in the config."
        )


def usual_spellings(rows: pd.DataFrame) -> Spellings:
    """Of text that differs only in the spaces around it, the commonest form."""
    return {
        name: {class_name(text): text for text in reversed(column.value_counts().index)}
        for name, column in rows.items()
        if types.infer_dtype(column, skipna=True) == "string"
    }


def respell(rows: pd.DataFrame, spellings: Spellings) -> pd.DataFrame:
    """Write each category as the model learnt it. An encoder ignores any other form in silence."""
    rows = rows.copy(deep=False)
    for name, known in spellings.items():
        if name in rows.columns:
            # Another case of a known category is that category, unless the case tells two apart.
            folded = Counter(map(_folded, known))
            loose = {_folded(key): each for key, each in known.items() if folded[_folded(key)] == 1}
            usual = {
                cell: known.get(class_name(cell), loose.get(_folded(class_name(cell)), cell))
                for cell in rows[name].dropna().unique()
            }
            if any(cell != wanted for cell, wanted in usual.items()):
                rows[name] = rows[name].map(usual)
    return rows


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold()
