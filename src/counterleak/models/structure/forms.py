"""One form for tree ensembles and one for linear models, both over a profile's encoded rows.

Both add up to *scores*. With two classes there is one score, which rises with the probability of
the second class. With more there is one for each class. `link` turns scores into probabilities.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from counterleak.core.types import Bools, Floats, Ints

LEAF = -1
# Scores that differ by less than this are tied.
TIE = 1e-9
Link = Callable[[Floats], Floats]


@dataclass(frozen=True, eq=False, repr=False)
class _Form:
    # The scores before any tree or column adds to them.
    base: Floats
    link: Link
    # The number of categories of each column, which is 0 for a number.
    levels: Ints
    # With two classes, the model decides the second where the score is above this.
    boundary: float = field(default=np.nan, kw_only=True)

    def covers(self, values: Floats) -> Bools:
        """Mark the rows whose categories the form knows. The scores of others mean nothing."""
        unknown = (self.levels > 0) & ((values < 0) | (values >= self.levels))
        return np.asarray(~unknown.any(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class TreeEnsemble(_Form):
    """Binary trees whose leaves add up to the scores. All trees share one list of nodes."""

    roots: Ints
    # For each node: the encoded column that it splits, or `LEAF`, and its children.
    column: Ints
    left: Ints
    right: Ints
    # A number goes left if it is at most the threshold, which may be infinite.
    threshold: Floats
    missing_left: Bools
    # For a split on a category, the row of `left_categories` that says which codes go left. For
    # any other node it is -1.
    category_set: Ints
    left_categories: Bools
    # What each leaf adds to each score, of shape (n_nodes, n_scores). It is 0 for other nodes.
    value: Floats

    def goes_left(self, nodes: Ints, cells: Floats) -> Bools:
        """Return whether each cell takes the left branch of its node, which is not a leaf."""
        left, missing = cells <= self.threshold[nodes], np.isnan(cells)
        if (listed := (self.category_set[nodes] >= 0) & ~missing).any():
            codes = cells[listed].astype(np.intp).clip(0, self.left_categories.shape[1] - 1)
            left[listed] = self.left_categories[self.category_set[nodes[listed]], codes]
        return np.where(missing, self.missing_left[nodes], left)

    def leaves(self, values: Floats) -> Ints:
        """Return the leaf that each row reaches in each tree, of shape (n_rows, n_trees)."""
        nodes = np.tile(self.roots, len(values))
        moving = np.flatnonzero(self.column[nodes] != LEAF)
        while len(moving):
            at = nodes[moving]
            left = self.goes_left(at, values[moving // len(self.roots), self.column[at]])
            nodes[moving] = np.where(left, self.left[at], self.right[at])
            moving = moving[self.column[nodes[moving]] != LEAF]
        return nodes.reshape(len(values), len(self.roots))

    def scores(self, values: Floats) -> Floats:
        """Return the scores of encoded rows, of shape (n_rows, n_scores)."""
        return np.asarray(self.base + self.value[self.leaves(values)].sum(axis=1))


@dataclass(frozen=True, eq=False, repr=False)
class LinearModel(_Form):
    """A model whose scores are a sum of one term for each column."""

    # What one unit of each number adds, and the term of each column when its value is missing.
    # Both have the shape (n_columns, n_scores).
    weights: Floats
    missing: Floats
    # By categorical column: the term of each code, of shape (n_categories, n_scores).
    categories: dict[int, Floats]

    def terms(self, values: Floats) -> Floats:
        """Return what each cell adds to each score, of shape (n_rows, n_columns, n_scores)."""
        present = np.nan_to_num(values)
        terms = present[:, :, None] * self.weights
        for j, table in self.categories.items():
            terms[:, j] = table.take(present[:, j].astype(np.intp), axis=0, mode="clip")
        return np.where(np.isnan(values)[:, :, None], self.missing, terms)

    def scores(self, values: Floats) -> Floats:
        """Return the scores of encoded rows, of shape (n_rows, n_scores)."""
        return np.asarray(self.base + self.terms(values).sum(axis=1))


Structure = TreeEnsemble | LinearModel
