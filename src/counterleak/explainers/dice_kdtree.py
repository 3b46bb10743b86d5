"""DiCE's k-d tree method (Mothilal, Sharma and Tan, 2020): answer with real training rows.

The counterfactuals are the nearest training rows with the wanted outcome, unchanged. Nearness is
measured on features scaled by their range, so that no unit of measure outweighs the rest.
Constraints narrow the search itself, so a row is found whenever one is within them.
A row that lacks a value which the query has is a last resort, and keeps the query's value there.
Few whole rows are within `max_changes` or `max_relative`, so there an answer may be part of a row.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.constraints.feasible_set import FeasibleSet, is_consistent
from counterleak.core.parallel import chunks
from counterleak.core.profile import duplicate_groups, first_of_each
from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.few_changes import Moves, propose_within_limits
from counterleak.explainers._search.neighbour_index import NeighbourIndex
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.settings import check_count

MAX_K = 100
# A row may become invalid once its missing values are filled, so this many are tried in turn.
_FILLED = (MAX_K, 1_000)
_CELLS = 4_000_000


@dataclass(eq=False)
class DiceKdTree(Explainer):
    """Answer with the nearest training rows of a wanted class, which reveals those rows.

    Parameters
    ----------
    k : int, default=1
        The number of distinct counterfactuals per query, up to 100.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak.explainers import DiceKdTree
    >>> X = pd.DataFrame({"income": [n % 100 for n in range(2000)]})
    >>> explainer = DiceKdTree(k=2).fit(lambda rows: rows.income >= 50, X)
    >>> explainer.explain(pd.DataFrame({"income": [30]})).counterfactuals.income.tolist()
    [50, 51]
    """

    name = "dice-kdtree"

    k: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k, MAX_K)

    def _learn(self, training: Training) -> None:
        compiled, values, predictions = training.compiled, training.values, training.predictions
        if self.decimals:
            values = compiled.rounded(values)
            predictions = training.predict(values)
        # Duplicates need removing only if a query gets more than one row.
        usable = first_of_each(duplicate_groups(values)) if self.k > 1 else np.arange(len(values))
        keys = FeasibleSet.of(compiled, training.profile, values[:0]).keys(values)
        usable = usable[is_consistent(compiled, values)[usable]]
        self._index = NeighbourIndex(training.profile, compiled, values, predictions, usable, keys)
        # Prices only choose among whole rows.
        self._moves = Moves.if_needed(compiled, lambda: values, for_prices=False)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        return propose_within_limits(self._nearest_rows, queries, self._moves, self.k)

    def _nearest_rows(self, queries: Queries) -> tuple[Floats, Ints]:
        neighbours, owner = self._index.nearest_unlike(queries, self.k, allow_missing=False)
        rows = self._index.values[neighbours]
        # The search takes all special values for alike, and a query keeps its own.
        rows = np.where(self._compiled.is_code(rows), queries.values[owner], rows)
        # Where every row lacks a value that the query has, fill in the query's value.
        for count in _FILLED if queries.profile.has_missing.any() else ():
            stuck = np.setdiff1d(np.arange(len(queries)), owner)
            for part in chunks(len(stuck), _CELLS // (count * rows.shape[1])):
                neighbours, whose = self._index.nearest_unlike(queries.take(stuck[part]), count)
                more, asking = self._index.values[neighbours], stuck[part][whose]
                lacks = np.isnan(self._compiled.without_codes(more))
                more = np.where(lacks, queries.values[asking], more)
                valid = queries.accepts(more, asking)
                rows, owner = np.vstack([rows, more[valid]]), np.append(owner, asking[valid])
        return rows, owner
