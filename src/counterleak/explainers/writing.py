"""Write encoded counterfactuals back into the user's own frame."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from counterleak.core.dtypes import overlay
from counterleak.core.profile import Profile, same
from counterleak.core.types import Bools, Floats, Ints


def written_over(
    given: pd.DataFrame,
    profile: Profile,
    found: Floats,
    queries: Floats,
    owner: Ints,
    nones: list[Hashable],
) -> tuple[pd.DataFrame, Bools]:
    """The `given` queries with only the changed cells replaced, and which cells those are."""
    names, answers = list(profile.schema.columns), given.take(owner)
    places = np.arange(len(names))
    if given.columns.tolist() != names:
        places = given.columns.get_indexer_for(pd.Index(names))
    changed = np.zeros(answers.shape, bool)
    changed[:, places] = ~same(found, queries[owner])
    for j in np.flatnonzero(changed[:, places].any(axis=0)).tolist():
        column, here = answers[names[j]], changed[:, places[j]]
        cells = profile.cells(found[here, j], j, exact=column.dtype.kind not in "iuf")
        if names[j] in nones and cells.dtype.kind == "O":
            cells[pd.isna(cells)] = None
        answers.isetitem(places[j], overlay(column, here, cells))
    return answers, changed
