"""Search a tree ensemble's cuts for the cheapest change that reaches a score.

The thresholds part each number into intervals in which the score is constant. Those intervals, the
categories and each column's missing value are the *slots*, numbered across all columns. The caller
prices every slot, so the search itself knows nothing of costs or constraints.
"""

import numpy as np

from counterleak.core.parallel import checkpoint
from counterleak.core.types import Floats, Ints
from counterleak.models.structure.forms import TreeEnsemble


class CutSearch:
    """The slots of a tree ensemble, and the search among them.

    Attributes
    ----------
    column : ndarray of shape (n_slots,)
        The column of each slot.
    lower, upper : ndarray of shape (n_slots,)
        A number's slot holds the values above `lower` and up to `upper`. For a category both are
        its code. Each column's last slot is its missing value, for which both are NaN.
    firsts : ndarray of shape (n_columns + 1,)
        The first slot of each column, and then the number of slots.
    last_left : ndarray of shape (n_nodes,)
        For each split on a number, the last slot that goes left.
    """

    def __init__(self, trees: TreeEnsemble) -> None:
        self.trees = trees
        self.last_left = -1 - trees.category_set
        lowers, uppers, first = [], [], 0
        for j, count in enumerate(trees.levels.tolist()):
            if count:
                lower = upper = np.arange(count, dtype=float)
            else:
                nodes = np.flatnonzero((trees.column == j) & (trees.category_set < 0))
                upper = np.union1d(trees.threshold[nodes], [np.inf])
                lower = np.append(-np.inf, upper[:-1])
                self.last_left[nodes] = first + np.searchsorted(upper, trees.threshold[nodes])
            lowers.append(np.append(lower, np.nan))
            uppers.append(np.append(upper, np.nan))
            first += len(uppers[-1])
        self.lower: Floats = np.concatenate(lowers)
        self.upper: Floats = np.concatenate(uppers)
        self.firsts: Ints = np.cumsum([0, *map(len, uppers)])
        self.column: Ints = np.repeat(np.arange(len(uppers)), np.diff(self.firsts))
        fields = trees.column, trees.left, trees.right, self.last_left, trees.missing_left
        self._nodes = np.column_stack(fields).astype(np.int32)
        self._keys = np.random.default_rng(0).integers(1, 2**48, first)
        self._stack_size = first + int(np.diff(trees.roots, append=len(trees.column)).max()) + 1

    def slots(self, values: Floats) -> Ints:
        """Return the slot of each cell of the encoded rows, which the trees must cover."""
        slots = np.empty(values.shape, np.intp)
        for j, (first, end) in enumerate(zip(self.firsts, self.firsts[1:], strict=False)):
            # NaN sorts last, so a missing value gets the last slot.
            slots[:, j] = first + np.searchsorted(self.upper[first : end - 1], values[:, j])
        return slots

    def cheapest(
        self,
        start: Ints,
        costs: Floats,
        direction: Floats,
        least: Floats,
        max_changes: int | None = None,
        bands: int = 32,
        width: int = 2,
    ) -> tuple[Ints, Floats]:
        """Find for each query the cheapest slots at which `direction @ scores > least`.

        Parameters
        ----------
        start : ndarray of shape (n_queries, n_columns)
            The queries' own slots.
        costs : ndarray of shape (n_queries, n_slots)
            The price of each slot, which is infinite if it is barred. A query's own slots are free
            or barred. No value becomes missing.
        direction : ndarray of shape (n_goals, n_scores)
            The weighted sums of scores that must all be high enough.
        least : ndarray of shape (n_queries, n_goals)
            What each sum must exceed.
        max_changes : int, optional
            The most columns that may leave their own slot.
        bands, width : int
            The missing score is cut into `bands`, and each keeps its `width` cheapest states.

        Returns
        -------
        slots : ndarray of shape (n_queries, n_columns)
            The slots that were found, or the query's own.
        cost : ndarray of shape (n_queries,)
            Their total price, which is infinite where none were found.
        """
        from counterleak.search.cut_kernel import cheapest

        trees, direction = self.trees, np.asarray(direction, float)
        arrays = trees.roots, self._nodes, trees.left_categories, self.firsts
        value = np.ascontiguousarray(trees.value @ direction.T)
        least = np.ascontiguousarray(least - direction @ trees.base)
        start, costs = np.ascontiguousarray(start, np.intp), np.ascontiguousarray(costs, float)
        stack = np.empty((self._stack_size, 4), np.int32)
        most = start.shape[1] if max_changes is None else max_changes
        found, total = start.copy(), np.full(len(start), np.inf)
        for n, (own, prices) in enumerate(zip(start, costs, strict=True)):
            checkpoint()
            # A column whose own slot is barred starts from its cheapest one.
            first = own.copy()
            for j in np.flatnonzero(np.isinf(prices[own])).tolist():
                first[j] = self.firsts[j] + prices[self.firsts[j] : self.firsts[j + 1]].argmin()
            if np.isfinite(prices[first]).all() and np.count_nonzero(first != own) <= most:
                query = own, first, prices, least[n], most
                total[n] = cheapest(
                    arrays, value, self._keys, stack, *query, bands, width, found[n]
                )
        return found, total
