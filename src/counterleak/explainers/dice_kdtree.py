"""DiCE's k-d tree method (Mothilal, Sharma and Tan, 2020): answer with real training rows.

The counterfactuals are the nearest training rows with the wanted outcome, unchanged. Nearness is
measured on features scaled by their range, so that no unit of measure outweighs the rest.
"""

from dataclasses import dataclass

from counterleak.core.errors import InputError
from counterleak.core.profile import first_of_each, twin_groups
from counterleak.core.types import Floats, Ints
from counterleak.explainers.base import Batch, Explainer
from counterleak.explainers.pool import Pool

MAX_K = 100


@dataclass(eq=False)
class DiceKdTree(Explainer):
    """`k` is the number of distinct counterfactuals per query."""

    name = "dice-kdtree"

    k: int = 1

    def __post_init__(self) -> None:
        if self.k not in range(1, MAX_K + 1):
            raise InputError(f"k must be a whole number from 1 to {MAX_K}, not {self.k!r}.")

    def _learn(self, rows: Batch, labels: Ints | None) -> None:
        self._pool = Pool(rows, first_of_each(twin_groups(rows.values)))

    def _propose(self, queries: Batch) -> tuple[Floats, Ints]:
        neighbours, owner = self._pool.nearest_unlike(queries, self.k)
        return self._pool.values[neighbours], owner
