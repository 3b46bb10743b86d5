"""Set each column's histogram among the counterfactuals beside that of the training rows.

Nobody's own value may show. Bins have round edges and open ends, a category is named only if many
people share it, and shares are rounded.
"""

from itertools import pairwise

import numpy as np
import pandas as pd

from counterleak.auditor.membership.results import Distribution
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema, class_name
from counterleak.core.types import Floats, Ints

_MOST_COLUMNS = 24
_BINS = 6
# A named category has this many people, and this share of them, at least.
_LEAST_PEOPLE = 40
_LEAST_SHARE = 0.02


def compare_distributions(
    schema: Schema, train: pd.DataFrame, released: pd.DataFrame
) -> tuple[Distribution, ...]:
    """Return the histograms that differ most. `train` has one row per person."""
    profile = Profile.of(schema, train)
    both = np.vstack([profile.encode(train), profile.encode(released)])
    found = []
    for j, cells in enumerate(both.T):
        if j in profile.levels:
            names, bins = _categories(cells, len(train), profile.levels[j])
        else:
            names, bins = _ranges(cells, len(train))
        bins = np.where(np.isnan(cells), len(names), bins)
        shares = np.array(
            [
                np.bincount(each, minlength=len(names) + 1) / len(each)
                for each in np.split(bins, [len(train)])
            ]
        )
        used = shares.round(2).any(axis=0)
        training, theirs = shares.round(2)[:, used].tolist()
        found.append(
            Distribution(
                column=str(schema.columns[j]),
                bins=tuple(np.array([*names, "missing"])[used].tolist()),
                training=tuple(training),
                released=tuple(theirs),
                total_variation=round(float(np.abs(shares[0] - shares[1]).sum() / 2), 2),
            )
        )
    return tuple(sorted(found, key=lambda each: -each.total_variation)[:_MOST_COLUMNS])


def _categories(cells: Floats, training: int, levels: pd.Index) -> tuple[list[str], Ints]:
    codes = np.nan_to_num(cells, nan=-1).astype(int)
    counts = np.bincount(codes[:training] + 1, minlength=1)[1 : _BINS + 1]
    named = int((counts >= max(_LEAST_PEOPLE, _LEAST_SHARE * training)).sum())
    names = [*map(class_name, levels[:named]), "all others"]
    return names, np.where((codes < 0) | (codes >= named), named, codes)


def _ranges(cells: Floats, training: int) -> tuple[list[str], Ints]:
    known = cells[:training][~np.isnan(cells[:training])]
    if len(known) < 2 * _LEAST_PEOPLE:
        return ["any value"], np.zeros(len(cells), int)
    tail = max(_LEAST_SHARE, _LEAST_PEOPLE / 4 / len(known))
    low, high = np.quantile(known, [tail, 1 - tail])
    width = (high - low) / (_BINS - 1) or abs(high) or 1.0
    power = 10 ** np.floor(np.log10(width))
    step = power * next(each for each in (1, 2, 5, 10) if each * power >= width)
    if (known == known.round()).all():
        step = max(step, 1)
    first = np.floor(low / step) + 1
    edges = step * np.arange(first, max(np.floor(high / step), first) + 1)
    shown = [f"{edge + 0.0:,.12g}" for edge in edges]
    names = [
        f"under {shown[0]}",
        *(f"{a} to under {b}" for a, b in pairwise(shown)),
        f"{shown[-1]} or more",
    ]
    return names, np.searchsorted(edges, cells, side="right")
