"""Explanation linkage (Goethals, Sörensen and Martens, 2023).

An outsider knows someone's quasi-identifiers, such as age, sex and postcode. A counterfactual whose
quasi-identifiers fit just one training row tells them the rest of that row, if it was copied.
"""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from counterleak.core.profile import Profile, first_of_each, same, twin_groups
from counterleak.core.results.exposure import Linkage
from counterleak.core.results.figures import Estimate
from counterleak.core.schema import Schema
from counterleak.stats.intervals import proportion


def link(
    schema: Schema,
    columns: Sequence[Hashable],
    released: pd.DataFrame,
    train: pd.DataFrame,
    holdout: pd.DataFrame,
) -> Linkage:
    profile = Profile.of(schema, train)
    known, keys = profile.encode(train), [schema.columns.index(name) for name in columns]

    def shares(rows: pd.DataFrame) -> tuple[Estimate, Estimate]:
        values = profile.encode(rows)
        ours, theirs = np.split(twin_groups(np.vstack([known, values])[:, keys]), [len(known)])
        single = np.bincount(ours, minlength=theirs.max() + 1)[theirs] == 1
        whole = same(values[single], known[first_of_each(ours)[theirs[single]]]).all(axis=1)
        return proportion(single.mean(), len(rows)), proportion(whole.sum() / len(rows), len(rows))

    (singled_out, disclosed), (by_chance, disclosed_by_chance) = shares(released), shares(holdout)
    return Linkage(tuple(map(str, columns)), singled_out, by_chance, disclosed, disclosed_by_chance)
