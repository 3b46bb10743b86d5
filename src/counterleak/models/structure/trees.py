"""Rewrite an estimator's trees so that they split encoded rows, whatever preprocessing precedes.

Trial rows show which column each of the estimator's inputs comes from. A split on an input that
comes from a category becomes a set of codes. One that comes from a number, through a scaler or any
other monotone step, becomes the threshold that bisection finds.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from counterleak.core.profile import Profile, same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.structure.forms import LEAF, TreeEnsemble
from counterleak.models.structure.libraries import UnreadableError, read_trees

# From encoded rows to the matrix that the estimator reads.
Inputs = Callable[[Floats], Floats]

_TRIAL_NUMBERS = 17
# Thresholds are looked for up to this many ranges beyond a column's own.
_REACH = 16
_HALVINGS = 60


def trees_of(estimator: Any, profile: Profile) -> TreeEnsemble:
    """Read the trees of an estimator that was fitted on the profile's encoded rows themselves."""
    trees, matrix = read_trees(estimator)
    return over_encoded_rows(trees, matrix, profile)


def level_counts(profile: Profile) -> Ints:
    """Return the number of categories of each column, which is 0 for a number."""
    return np.array([len(profile.levels.get(j, ())) for j in range(len(profile.low))])


def plain_row(profile: Profile) -> Floats:
    """Return a row with each column's commonest category or least number."""
    empty = profile.schema.categorical & (level_counts(profile) == 0)
    return np.where(empty, np.nan, np.where(profile.schema.categorical, 0.0, profile.low))


def vary_each_column(inputs: Inputs, profile: Profile) -> list[tuple[Floats, Floats]]:
    """Return each column's trial values, and `inputs` of the plain row with each of them.

    The first trial value is the plain row's own, and the last stands for a missing value. Where
    the model takes none, that is the plain row's own too.
    """
    row, counts = plain_row(profile), level_counts(profile)
    cells = []
    for j, (low, high) in enumerate(zip(profile.low, profile.low + profile.span, strict=True)):
        numbers = np.linspace(low, high, _TRIAL_NUMBERS)
        cells.append(np.append(np.arange(counts[j]) if j in profile.levels else numbers, row[j]))
    sizes = list(map(len, cells))
    trials, ends = np.tile(row, (sum(sizes), 1)), np.cumsum(sizes)
    trials[np.arange(len(trials)), np.repeat(np.arange(len(row)), sizes)] = np.concatenate(cells)
    found, lacking = np.array(inputs(trials)), np.where(np.eye(len(row)), np.nan, row)
    try:
        found[ends - 1] = inputs(lacking)
    except Exception:
        for j in range(len(row)):
            with suppress(Exception):
                found[ends[j] - 1] = inputs(lacking[j : j + 1])[0]
    return list(zip(cells, np.split(found, ends[:-1]), strict=True))


def over_encoded_rows(trees: TreeEnsemble, inputs: Inputs, profile: Profile) -> TreeEnsemble:
    """Return trees that give for encoded rows what `trees` give for the `inputs` of those rows."""
    trials, counts = vary_each_column(inputs, profile), level_counts(profile)
    depends = np.array([~same(found, found[0]).all(axis=0) for _, found in trials])
    splits = np.flatnonzero(trees.column != LEAF)
    if (depends.sum(axis=0)[trees.column[splits]] > 1).any():
        raise UnreadableError
    # An input that never varies is put down to the first column, and always takes one branch.
    column = np.where(trees.column == LEAF, LEAF, depends.argmax(axis=0)[trees.column])
    threshold, missing_left = trees.threshold.copy(), trees.missing_left.copy()
    listed = splits[profile.schema.categorical[column[splits]]]
    category_set = np.full(len(column), -1)
    category_set[listed] = np.arange(len(listed))
    left_categories = np.zeros((len(listed), max(counts.max(), 1)), bool)
    swapped, transformed = np.zeros((2, len(column)), bool)
    for j, (cells, found) in enumerate(trials):
        nodes = splits[column[splits] == j]
        sides = np.array([_goes_left(trees, nodes, row[trees.column[nodes]]) for row in found])
        missing_left[nodes] = sides[-1]
        if j in profile.levels:
            left_categories[category_set[nodes], : counts[j]] = sides[:-1].T
            continue
        is_plain = (found[:-1] == cells[:-1, None]).all(axis=0)[trees.column[nodes]]
        transformed[nodes] = ~is_plain | (trees.category_set[nodes] >= 0)
        if (np.diff(sides[:-1], axis=0).sum(axis=0) > 1).any():
            raise UnreadableError
    if len(nodes := np.flatnonzero(transformed)):
        threshold[nodes], swapped[nodes] = _bisected(trees, nodes, column[nodes], inputs, profile)
    return replace(
        trees,
        levels=counts,
        column=column,
        left=np.where(swapped, trees.right, trees.left),
        right=np.where(swapped, trees.left, trees.right),
        threshold=threshold,
        missing_left=missing_left ^ swapped,
        category_set=category_set,
        left_categories=left_categories,
    )


def _goes_left(trees: TreeEnsemble, nodes: Ints, cells: Floats) -> Bools:
    """Apply the estimator's own splits, to which a negative code is a missing value."""
    unknown = (trees.category_set[nodes] >= 0) & (cells < 0)
    return trees.goes_left(nodes, np.where(unknown, np.nan, cells))


def _bisected(
    trees: TreeEnsemble, nodes: Ints, columns: Ints, inputs: Inputs, profile: Profile
) -> tuple[Floats, Bools]:
    """Return the threshold of each node in its column's units, and whether low values go right."""
    keys = np.column_stack(
        [columns, trees.column[nodes], trees.threshold[nodes], trees.category_set[nodes]]
    )
    _, first, each = np.unique(keys, axis=0, return_index=True, return_inverse=True)
    nodes, columns = nodes[first], columns[first]
    # Columns are transformed separately, so one trial row serves a split of every column.
    place = np.arange(len(nodes)) - np.searchsorted(columns, columns)
    trials = np.tile(plain_row(profile), (place.max() + 1, 1))

    def sides(cells: Floats) -> Bools:
        trials[place, columns] = cells
        return _goes_left(trees, nodes, inputs(trials)[place, trees.column[nodes]])

    least, reach = profile.low[columns], _REACH * profile.span[columns]
    # A logarithm takes no negative number, so a column that has none is not given one.
    low = np.where(least >= 0, least * 1e-6, least - reach)
    high = profile.high[columns] + reach
    low_side = sides(low)
    constant = sides(high) == low_side
    for _ in range(_HALVINGS):
        stays = sides(middle := (low + high) / 2) == low_side
        low, high = np.where(stays, middle, low), np.where(stays, high, middle)
    return np.where(constant, np.inf, low)[each], ~low_side[each]
