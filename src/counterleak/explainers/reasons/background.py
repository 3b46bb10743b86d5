"""Make up typical rows of a class, against which a person's contributions are measured.

SHAP's usual background is a sample of real rows, which exact contributions can give away. These
rows belong to nobody. Each number is the mean of a stratum of at least ten people, each category is
a common one, and a Gaussian copula joins the columns. They keep the class's means, spreads and
rank correlations.
"""

import numpy as np
from scipy import stats

from counterleak.core.types import Floats
from counterleak.explainers.batch import Training

BACKGROUND_ROWS = 128
_LEAST_PEOPLE = 10
# The most rows that are read for each column's distribution, and for the correlations.
_MOST_ROWS, _MOST_RANKED = 50_000, 400


def typical_rows(training: Training, wanted: int, rng: np.random.Generator) -> Floats:
    """Return encoded rows like the training rows for which the model decides the class `wanted`."""
    predictions, compiled = training.predictions, training.compiled
    people = np.flatnonzero(predictions.classes == wanted)
    if len(people) < _LEAST_PEOPLE:
        # A mean of fewer would be close to one person's row, so the nearest misses count too.
        people = np.argsort(-predictions.probabilities[:, wanted], kind="stable")[:_LEAST_PEOPLE]
    values = training.values[_at_most(people, _MOST_ROWS, rng)]
    categorical = training.profile.schema.categorical.copy()
    # A one-hot group is drawn as one category, in its first column.
    for group in compiled.groups:
        values[:, group.columns[0]] = group.chosen(values)
        categorical[group.columns] = True

    strata = np.column_stack(
        [
            _categories(column) if categorical[j] else _numbers(column, compiled.decimals[j])
            for j, column in enumerate(values.T)
        ]
    )
    rows = np.take_along_axis(strata, _copula_ranks(values, rng), axis=0)
    for group in compiled.groups:
        rows[:, group.columns] = group.cells(rows[:, group.columns[0]].astype(np.intp))
    return rows


def _at_most(rows: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rows if len(rows) <= count else rows[rng.choice(len(rows), count, replace=False)]


def _categories(column: Floats) -> Floats:
    """Return the common codes in order, each as often as its share of the column."""
    codes, counts = np.unique(column, return_counts=True)
    common = counts >= np.clip(len(column) // 20, 2, _LEAST_PEOPLE)
    if not common.any():
        return np.zeros(BACKGROUND_ROWS)
    shares = counts[common].cumsum() / counts[common].sum()
    places = shares.searchsorted((np.arange(BACKGROUND_ROWS) + 0.5) / BACKGROUND_ROWS)
    return np.asarray(codes[common][places])


def _numbers(column: Floats, decimals: float) -> Floats:
    """Return the means of the column's strata in order, and then its share of missing values."""
    cells, strata = np.sort(column[~np.isnan(column)]), np.full(BACKGROUND_ROWS, np.nan)
    count = round(BACKGROUND_ROWS * len(cells) / len(column))
    if not count or len(cells) < min(_LEAST_PEOPLE, len(column) / 2):
        return strata
    # One extreme value would show in its stratum's mean, and is not typical.
    extreme = min(1 + len(cells) // 1_000, (len(cells) - 1) // 2)
    cells = cells.clip(cells[extreme], cells[-1 - extreme])
    # A stratum has one or more background rows, and the same share of the people.
    each = -(-count * _LEAST_PEOPLE // len(cells))
    parts = max(count // each, 1)
    edges = np.arange(parts + 1) * count // parts
    sizes, bounds = np.diff(edges), edges * len(cells) // count
    starts, ends = bounds[:-1], bounds[1:]
    means = np.add.reduceat(cells, starts) / (ends - starts)
    means = means.clip(cells[starts], cells[ends - 1]).repeat(sizes)
    if not np.isnan(decimals):
        # Each rounding error is carried over to the next value, so that the mean stays.
        scale = 10.0 ** max(decimals, 0)
        means = np.diff(np.floor((means * scale).cumsum() + 0.5), prepend=0) / scale
    strata[:count] = means
    return strata


def _copula_ranks(values: Floats, rng: np.random.Generator) -> np.ndarray:
    """Draw each column's ranks from a normal distribution with the rows' rank correlations."""
    sample = _at_most(values, _MOST_RANKED, rng)
    ranks = stats.rankdata(np.where(np.isnan(sample), np.inf, sample), axis=0)
    draws = rng.standard_normal((BACKGROUND_ROWS, len(ranks))) @ (ranks - ranks.mean(axis=0))
    return np.asarray(draws.argsort(axis=0, kind="stable").argsort(axis=0))
