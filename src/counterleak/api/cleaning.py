"""Catch columns that would be misread without anyone noticing."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.errors import InputError

_WAY_OUT = "leave it out of the features, or declare its kind in the config"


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
                f"a comment; {_WAY_OUT}."
            )
        else:
            continue
        row = np.argmax(column.isin(cells[culprits])) + 1
        raise InputError(
            f"Column {name!r} of {what} looks numeric, but row {row:,} holds {problem}; write "
            "plain numbers and leave missing ones empty, or declare it categorical in the config."
        )


def unify_spellings(frames: list[pd.DataFrame]) -> list[pd.DataFrame]:
    """Make text that differs only in the spaces around it one category.

    The spelling kept is the commonest in the first frame, as that is the one a model has learnt.
    """
    frames = [frame.copy(deep=False) for frame in frames]
    for name in frames[0].columns:
        spellings: dict[str, str | None] = {"": None}
        for frame in frames:
            if types.infer_dtype(frame[name], skipna=True) == "string":
                found = frame[name].value_counts().index
                usual = {text: spellings.setdefault(text.strip(), text) for text in found}
                if any(text and text != wanted for text, wanted in usual.items()):
                    frame[name] = frame[name].map(usual).astype(frame[name].dtype)
    return frames
