"""Find rows that are identical in every feature."""

import numpy as np
import pandas as pd

from counterleak.attacks.outsider import People
from counterleak.auditor.records import Records
from counterleak.core.errors import InputError
from counterleak.core.profile import Profile, duplicate_groups, first_of_each
from counterleak.core.schema import Schema
from counterleak.core.types import Bools, Floats, Ints

_MOST_EXTRA_DUPLICATES = 0.25


def has_duplicate(schema: Schema, rows: pd.DataFrame, among: pd.DataFrame) -> Bools:
    """Return, for each of `rows`, whether `among` holds an identical one."""
    profile, values = Profile.with_values(schema, among)
    return has_duplicate_among(profile.encode(rows), values)


def has_duplicate_among(rows: Floats, among: Floats) -> Bools:
    groups = duplicate_groups(np.vstack([among, rows]))
    return np.asarray(groups[len(among) :] <= groups[: len(among)].max())


def is_repeated(schema: Schema, rows: pd.DataFrame) -> Bools:
    """Return whether each row has a duplicate among the others."""
    groups = duplicate_groups(Profile.with_values(schema, rows)[1])
    return np.asarray(np.bincount(groups)[groups] > 1)


def first_occurrences(schema: Schema, rows: pd.DataFrame) -> Ints:
    """Return the position of the first of each set of identical rows."""
    return first_of_each(duplicate_groups(Profile.with_values(schema, rows)[1]))


def without_duplicates(schema: Schema, people: Records) -> Records:
    return people.take(first_occurrences(schema, people.rows))


def check_overlap(schema: Schema, train: People, holdout: People) -> None:
    """Refuse a holdout that the model was trained on: its "non-members" would hide any leak.

    In a fair split, holdout rows have a duplicate in training as often as training rows do.
    """
    shared = has_duplicate(schema, holdout.rows, train.rows).mean()
    usual, own = (is_repeated(schema, each.rows).mean() for each in (train, holdout))
    if usual < own / 2:
        # Duplicates may have been dropped from training, so the holdout's own must show the rate.
        usual = 1 - (1 - own) ** max(len(train) / len(holdout), 2)
    if shared > usual + _MOST_EXTRA_DUPLICATES:
        raise InputError(
            f"{shared:.0%} of the holdout rows are also in the training data, far more than "
            "duplicates explain; give --holdout (X_holdout) rows that the model never saw."
        )
