"""Split people into groups that are large enough to be named in a report."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from counterleak.core.schema import class_name
from counterleak.core.types import Bools

# A smaller group is too noisy to show, and its label could be a rare value.
LEAST_PEOPLE = 40
_MOST_GROUPS = 12
_QUARTERS = ("lowest quarter", "second quarter", "third quarter", "highest quarter")


def group_labels(cells: np.ndarray) -> pd.Categorical:
    """Label each person by their value, or by its quarter if it is one of many numbers."""
    values = pd.Series(cells).infer_objects()
    if pd.api.types.is_numeric_dtype(values) and values.nunique() > _MOST_GROUPS:
        return quarters(values, _QUARTERS)
    names = values.map(class_name).where(values.notna(), "missing")
    return pd.Categorical(names, names.value_counts().index)


def quarters(values: pd.Series, names: Sequence[str]) -> pd.Categorical:
    """Label each value by its quarter, keeping equal values together."""
    quarter = np.ceil(4 * values.rank(pct=True).fillna(0).to_numpy()).astype(int)
    return pd.Categorical.from_codes(quarter - 1, pd.Index(list[object](names)))


def large_groups(labels: pd.Categorical) -> Iterator[tuple[str, Bools]]:
    """Yield each large group's name and people, and then all the others if they are enough."""
    sizes = pd.Series(labels).value_counts()
    shown = sizes.index[sizes >= LEAST_PEOPLE][:_MOST_GROUPS]
    yield from (
        (str(name), np.asarray(labels == name)) for name in labels.categories if name in shown
    )
    if (others := ~np.asarray(labels.isin(shown))).sum() >= LEAST_PEOPLE:
        yield "all others", others
