"""Queries that take an explainer's rare paths, where fallbacks to real rows tend to live."""

import numpy as np
import pandas as pd

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.types import Floats

# The share of a column's values that counts as its tail, and of people that makes a category rare.
_RARE = 0.02
_MOST_ROWS = 20_000
# Columns that get missing values although the data has none. A model that refuses one refuses the
# whole batch, and sorting that out takes many calls.
_TRIED_MISSING = 1
_UNKNOWN_CATEGORY = "unknown category"
# Values beyond the data lie from a hundredth of its range to ten times that range away.
_BEYOND = (-2, 1)


def rare_queries(
    schema: Schema, bases: pd.DataFrame, known: pd.DataFrame, count: int, rng: np.random.Generator
) -> pd.DataFrame:
    """Return `count` of the `bases`, each with one value replaced by an unusual one.

    That is a number in the tails of `known` or beyond them, a rare or unknown category, or a
    missing value. `known` must hold members and non-members alike.
    """
    known = known.iloc[rng.permutation(len(known))[:_MOST_ROWS]]
    profile, usual = Profile.with_values(schema, known)
    unknown = bases[:1].copy()
    for j, levels in profile.levels.items():
        if levels.inferred_type == "string":
            unknown.isetitem(j, np.array([_UNKNOWN_CATEGORY], object))
    profile = profile.extended(bases, unknown)
    queries = profile.encode(bases)[rng.integers(len(bases), size=count)]
    columns = rng.permutation(len(schema.columns))[np.arange(count) % len(schema.columns)]
    for j in np.unique(columns).tolist():
        rows, cells = np.flatnonzero(columns == j), usual[~np.isnan(usual[:, j]), j]
        if not len(cells):
            continue
        if j in profile.levels:
            values = _rare_categories(cells, len(profile.levels[j]), len(rows), rng)
        else:
            values = _rare_numbers(cells, len(rows), rng)
        if profile.has_missing[j] or j in columns[:_TRIED_MISSING]:
            values[rng.random(len(rows)) < 0.1] = np.nan
        queries[rows, j] = values.round() if schema.integer[j] else values
    return profile.decode(queries)


def _rare_categories(cells: Floats, levels: int, count: int, rng: np.random.Generator) -> Floats:
    shares = np.bincount(cells.astype(int), minlength=levels) / len(cells)
    rare = rng.permutation(np.flatnonzero(shares <= max(_RARE, shares[shares > 0].min())))
    return np.resize(rare, count).astype(float)


def _rare_numbers(cells: Floats, count: int, rng: np.random.Generator) -> Floats:
    is_high = rng.random(count) < 0.6
    start = np.where(is_high, *np.quantile(cells, [1 - _RARE, _RARE]))
    end = np.where(is_high, cells.max(), cells.min())
    # Squaring keeps most draws near the start of a long tail, where most of its people are.
    within = start + (end - start) * rng.random(count) ** 2
    reach = max(float(np.ptp(cells)), 1.0) * 10 ** rng.uniform(*_BEYOND, count)
    beyond = (end + np.where(is_high, reach, -reach)).clip(-1e30, 1e30)
    return np.asarray(np.where((start != end) & (rng.random(count) < 0.65), within, beyond))
