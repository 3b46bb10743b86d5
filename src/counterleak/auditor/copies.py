"""Match every released row against every training row, and against holdout rows alike.

Sampled targets miss a small release, and this does not. Each row, in or out, gets a weight for
being copied exactly and one for being the nearest to some released row. If the release does not
depend on who is in, the rows that are in carry only their share of that weight.
"""

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.outsider import People
from counterleak.core.profile import Profile, first_of_each, same, twin_groups
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats
from counterleak.search.neighbours import Neighbours

EXACT, NEAREST = 0, 1
_MOST_EXTRA_TWINS = 0.25


class Matcher:
    def __init__(
        self, schema: Schema, inside: People, outside: People, rng: np.random.Generator
    ) -> None:
        rows = inside.joined(outside).rows
        self.is_inside: Bools = np.arange(len(rows)) < len(inside)
        self._profile = Profile.of(schema, rows)
        values = self._profile.encode(rows)
        self._groups = twin_groups(values)
        # The first row wins a tie, so the order must not show who is in.
        self._order = rng.permutation(self._groups.max() + 1)
        self._distinct = values[first_of_each(self._groups)[self._order]]
        self._index = Neighbours(self._profile, self._distinct)

    def weights(self, released: pd.DataFrame) -> Floats:
        """One line per row, with the columns EXACT and NEAREST. Twins share a weight of 1."""
        values = self._profile.encode(released)
        nearest = self._index.nearest(values)[1][:, 0]
        exact = same(values, self._distinct[nearest]).all(axis=1)
        hit = np.zeros((len(self._distinct), 2))
        hit[self._order[nearest[exact]], EXACT] = 1
        hit[self._order[nearest], NEAREST] = 1
        return np.asarray((hit / np.bincount(self._groups)[:, None])[self._groups])


def has_twin(schema: Schema, rows: pd.DataFrame, among: pd.DataFrame) -> Bools:
    """For each of `rows`, whether `among` holds an identical one."""
    profile = Profile.of(schema, among)
    groups = twin_groups(np.vstack([profile.encode(among), profile.encode(rows)]))
    return np.asarray(groups[len(among) :] <= groups[: len(among)].max())


def check_overlap(schema: Schema, train: People, holdout: People) -> None:
    """Refuse a holdout that the model was trained on: its "non-members" would hide any leak.

    In a fair split, holdout rows have a twin in training as often as training rows themselves do.
    """
    shared = has_twin(schema, holdout.rows, train.rows).mean()
    if shared > train.rows.duplicated(keep=False).mean() + _MOST_EXTRA_TWINS:
        raise InputError(
            f"{shared:.0%} of the holdout rows are also in the training data, far more than "
            "duplicates explain; give rows that the model never saw."
        )
