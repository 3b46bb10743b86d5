"""Fill the columns that the noise has hidden, so that the model can score synthetic rows.

The filler comes from the model and from declared lists, never from a training row. It is not
saved, and no answer holds it, because a hidden column keeps each query's own value.
"""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from counterleak.core.dtypes import cast
from counterleak.core.errors import InputError, listed
from counterleak.explainers.private.state import Column
from counterleak.models.model import Model

# How many synthetic rows a filler is tried on.
_TRIED_ROWS = 256
_NUMBERS = (1, 0, *(size * 10**power for power in range(7) for size in (3, 10)), -1, -100)
# For a column with no list, in the order tried: a number, and a text.
_FILLERS = ((1, np.nan), (1, "other"), (0, np.nan), (np.nan, np.nan))


class FillerError(InputError):
    """The model accepts no filler. This depends on the model and the synthetic table only."""


def filled(
    rows: pd.DataFrame,
    hidden: Sequence[Column],
    lists: Mapping[str, Sequence[Any]],
    check: Callable[[pd.DataFrame], object],
) -> pd.DataFrame:
    """Return `rows` with the first filler that the model accepts in their `hidden` columns.

    A column in `lists` gets those categories equally often. `check` raises InputError for rows
    that the model refuses.
    """
    # The columns of a one-hot group have their zeros already.
    if not (empty := [each for each in hidden if rows[each.name].isna().all()]):
        return rows
    causes = []
    for number, text in _FILLERS:
        rng, trial = np.random.default_rng(0), rows.copy(deep=False)
        for column in empty:
            known = [each for each in lists.get(str(column.name), ()) if not pd.isna(each)]
            # A `category` dtype is saved by name only, and the drawn column has a usable one.
            is_category = column.dtype == "category"
            dtype = rows[column.name].dtype if is_category else types.pandas_dtype(column.dtype)
            if not types.is_numeric_dtype(dtype):
                values = known or [text]
            else:
                # The config may give the codes of a numbered column as text.
                values = _as_numbers(known) or [number]
            cells = np.array(values, dtype=object)[rng.integers(len(values), size=len(rows))]
            trial[column.name] = cast(pd.Series(cells, rows.index, dtype=object), dtype)
        try:
            check(trial.iloc[:_TRIED_ROWS])
        except InputError as error:
            causes.append(str(error).rstrip("."))
        else:
            return trial
    raise FillerError(
        f"The noise hides {listed(each.name for each in empty)}, and the model accepts no value "
        f"that was tried there ({causes[0]}); declare public categories or bounds in the config."
    )


def balanced(rows: pd.DataFrame, names: Sequence[Hashable], model: Model) -> pd.DataFrame:
    """Set each named column to the round number at which the model's decisions are most mixed.

    With an arbitrary number, such as an income of 1, no synthetic row might be approved.
    """
    rows = rows.copy(deep=False)
    for name in names:
        sample = rows.iloc[:_TRIED_ROWS]
        trials = sample.iloc[np.tile(np.arange(len(sample)), len(_NUMBERS))].reset_index(drop=True)
        trials[name] = np.repeat(_NUMBERS, len(sample))
        decided = model.predict(trials).classes.reshape(len(_NUMBERS), -1, 1)
        counts = (decided == np.arange(len(model.schema.classes))).sum(axis=1)
        # The rows outside the commonest class, and then those that the model does not refuse.
        merits = len(sample) * (counts.sum(axis=1) - counts.max(axis=1)) + counts.sum(axis=1)
        if merits.any():
            rows[name] = cast(pd.Series(_NUMBERS[merits.argmax()], rows.index), rows[name].dtype)
    return rows


def _as_numbers(categories: Sequence[Any]) -> list[Any]:
    with suppress(TypeError, ValueError):
        return list(pd.to_numeric(pd.Series(categories, dtype=object)))
    return list(categories)
