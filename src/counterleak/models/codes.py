"""Models that read a pandas category by its code, and so need their whole list of categories.

A private explainer's rows lack the rare categories, so a list made from them would shift the codes.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.dtypes import cast
from counterleak.core.errors import InputError
from counterleak.core.schema import class_name
from counterleak.models.model import Scorer

_TRIAL_ROWS = 500
# Codes are moved up by these amounts, since a model may tell only high ones from low ones.
_SHIFTS = (1, 4, 32)

Lists = Mapping[Hashable, list[Any]]


def declared_lists(rows: pd.DataFrame, categories: Mapping[Any, Sequence[Any]]) -> Lists:
    """The declared `categories` of the columns of `rows`, in the types that the rows have."""
    by_text, lists = {str(name): known for name, known in categories.items()}, {}
    for name, column in rows.items():
        if (known := by_text.get(str(name))) is not None:
            own = {class_name(each): each for each in column.dropna().unique().tolist()}
            lists[name] = list(dict.fromkeys(own.get(class_name(each), each) for each in known))
    return lists


def with_lists(rows: pd.DataFrame, declared: Lists) -> pd.DataFrame:
    """`rows` with the declared lists in their `category` dtypes."""
    rows = rows.copy(deep=False)
    for name, known in declared.items():
        if isinstance(dtype := rows[name].dtype, pd.CategoricalDtype):
            rows[name] = cast(rows[name], pd.CategoricalDtype(known, dtype.ordered))
    return rows


def list_for(column: pd.Series, declared: Lists, private: bool, synthetic: bool) -> list[Any]:
    """The categories of a column that the model reads by code, in the order of their codes."""
    given, is_typed = declared.get(column.name), isinstance(column.dtype, pd.CategoricalDtype)
    if is_typed and not synthetic:
        own: list[Any] = column.cat.categories.tolist()
        if given is None:
            # pandas may have made the list from the rows, and then one row can add to it.
            is_public = bool((column.value_counts() > 1).all())
        else:
            is_public = list(map(class_name, given)) == list(map(class_name, own))
        if is_public or not private:
            return own
    elif given is None:
        if not private and not synthetic:
            # This is the list that pandas will have made when the model was trained.
            return list(column.astype("category").cat.categories)
    elif not synthetic or column.dropna().isin(given).all():
        return given
    raise InputError(
        f"The model reads column {column.name!r} by its category codes; list all of its "
        f"categories, in the order of those codes, as `categories` under [columns.{column.name}] "
        "in the config, or in public_categories."
    )


def read_by_code(score: Scorer, rows: pd.DataFrame) -> list[Hashable]:
    """The columns for which `score` depends on the order of the categories in their dtype."""
    names: list[Hashable] = list(rows.select_dtypes("category").columns)
    if not names or not len(rows):
        return []
    rows = rows.iloc[:: 1 + len(rows) // _TRIAL_ROWS]
    probabilities, decided = score(rows)

    def changes(tried: list[Hashable], shift: int) -> bool:
        trial = rows.copy(deep=False)
        for name in tried:
            trial[name] = rows[name].cat.set_categories(_moved(rows[name].cat.categories, shift))
        try:
            other, otherwise = score(trial)
        except Exception:
            # A model may refuse the categories that were made up, whether or not it reads codes.
            return not shift
        is_same = np.allclose(other, probabilities, atol=1e-6)
        return not is_same or (decided is not None and (decided != otherwise).any())

    shifts = [shift for shift in (0, *_SHIFTS) if changes(names, shift)]
    return [name for name in names if any(changes([name], shift) for shift in shifts)]


def _moved(categories: pd.Index, shift: int) -> pd.Index:
    """The categories after `shift` made-up ones, or backwards if that is 0."""
    if not shift:
        return categories[::-1]
    return pd.Index([*(f"\0{n}" for n in range(shift)), *categories], dtype=object)
