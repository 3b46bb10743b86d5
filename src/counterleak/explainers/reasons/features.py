"""The features that a reason can name: single columns, and one-hot groups taken as one."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.constraints.specification import Constraints
from counterleak.core.decision import Label
from counterleak.core.schema import Schema


@dataclass(frozen=True)
class Feature:
    """A column, or a one-hot group, which is named after the prefix that its columns share."""

    name: Hashable
    columns: tuple[Hashable, ...]
    # For a one-hot group, the category that each column stands for.
    categories: tuple[str, ...] = ()
    is_number: bool = False
    # Special values, which are not quantities.
    codes: tuple[Label, ...] = ()

    def values(self, rows: pd.DataFrame) -> np.ndarray:
        """Return each row's value. That of a group is its category, or None if none is set."""
        if not self.categories:
            column = rows[self.name]
            # Single precision keeps its short spelling, such as 0.1.
            column = column.astype(str).astype(float) if column.dtype == np.float32 else column
            return column.to_numpy(object)
        on = rows[list(self.columns)].isin([1, True]).to_numpy()
        chosen = np.where(on.any(axis=1), on.argmax(axis=1), -1)
        return np.array([*self.categories, None], object)[chosen]


def features_of(schema: Schema, constraints: Constraints) -> tuple[Feature, ...]:
    """Return the features in the order of the columns, with each one-hot group at its first."""
    groups = {name: group for group in constraints.one_hot for name in group}
    by_text = {str(name): name for name in schema.columns}
    features: dict[tuple[str, ...], Feature] = {}
    taken = set(by_text)
    for column, kind in zip(schema.columns, schema.kinds, strict=True):
        group = tuple(groups.get(str(column), ()))
        if not group:
            codes = constraints.codes.get(str(column), ())
            features[(str(column),)] = Feature(column, (column,), (), kind != "categorical", codes)
        elif group not in features:
            # The prefix ends at a separator, so job_cook and job_clerk give "job" and not "job_c".
            prefix = re.sub(r"[^\W_]*$", "", _shared_start(group))
            name = re.sub(r"[\W_]+$", "", prefix)
            if not name or name in taken:
                name, prefix = " / ".join(group), ""
            taken.add(name)
            categories = tuple(each.removeprefix(prefix) for each in group)
            features[group] = Feature(name, tuple(by_text[each] for each in group), categories)
    return tuple(features.values())


def _shared_start(names: Sequence[str]) -> str:
    first = names[0]
    starts = (first[:size] for size in range(len(first), -1, -1))
    return next(start for start in starts if all(name.startswith(start) for name in names))
