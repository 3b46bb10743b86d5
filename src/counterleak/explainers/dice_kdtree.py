"""DiCE's k-d tree method (Mothilal, Sharma and Tan, 2020): answer with real training rows.

The counterfactuals are the nearest training rows with the wanted outcome, unchanged. Nearness is
measured on features scaled by their range, so that no unit of measure outweighs the rest.
Constraints narrow the search itself, so a row is found whenever one is within them.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.profile import first_of_each, twin_groups
from counterleak.core.region import Region, obeys_rules
from counterleak.core.types import Floats, Ints
from counterleak.explainers.base import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.pool import Pool
from counterleak.explainers.settings import check_count

MAX_K = 100


@dataclass(eq=False)
class DiceKdTree(Explainer):
    """`k` is the number of distinct counterfactuals per query."""

    name = "dice-kdtree"

    k: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k, MAX_K)

    def _learn(self, training: Training) -> None:
        terms, values, predictions = training.terms, training.values, training.predictions
        if self.decimals:
            values = terms.rounded(values)
            predictions = training.predict(values)
        fit = obeys_rules(terms, values)
        for group in terms.groups:
            fit &= group.chosen(values) >= 0
        # Twins matter only if more than the first of them would be returned.
        usable = first_of_each(twin_groups(values)) if self.k > 1 else np.arange(len(values))
        keys = Region.of(terms, training.profile, values[:0]).keys(values)
        self._pool = Pool(training.profile, values, predictions, usable[fit[usable]], keys)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        neighbours, owner = self._pool.nearest_unlike(queries, self.k)
        return self._pool.values[neighbours], owner
