"""NICE towards a few class prototypes instead of real rows, as the membership paper suggests.

A prototype is the centre of many rows, with extreme numbers clipped and rare categories left out.
That is no formal guarantee, because each row still moves a mean a little.
"""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from counterleak.core.encoding import Layout
from counterleak.core.service import REFUSED
from counterleak.core.types import Floats
from counterleak.explainers._search.common_values import one_per_person
from counterleak.explainers._search.few_changes import Moves
from counterleak.explainers._search.relaxation import Relaxation
from counterleak.explainers.batch import Training
from counterleak.explainers.nice import Nice
from counterleak.explainers.settings import check_count

_MOST_ROWS = 10_000


@dataclass(eq=False)
class Prototypes(Nice):
    """Run NICE towards the centres of clusters of training rows. It has no privacy guarantee.

    Parameters
    ----------
    count : int, default=32
        The largest number of prototypes for each class.
    size : int, default=20
        The smallest number of rows that a prototype averages.

    Examples
    --------
    >>> from counterleak.explainers import Prototypes
    >>> Prototypes(size=50).spec
    'prototypes:size=50'
    """

    name = "prototypes"

    count: int = 32
    size: int = 20

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("count", self.count, 1_000)
        check_count("size", self.size, _MOST_ROWS)

    def _learn(self, training: Training) -> None:
        from sklearn.cluster import KMeans

        classes, layout, rng = training.predictions.classes, Layout(training.profile), training.rng
        space = Relaxation(training.profile, training.compiled, extrapolates=False)
        space.restrict(training.values)
        centres, people = [training.values[:0]], one_per_person(training.values)
        for decided in np.unique(classes[classes != REFUSED]):
            rows = training.values[rng.permutation(people[classes[people] == decided])[:_MOST_ROWS]]
            count = int(np.clip(len(rows) // (2 * self.size), 1, self.count))
            with warnings.catch_warnings(action="ignore"):
                seed = int(rng.integers(2**31))
                clusters = KMeans(count, n_init=1, max_iter=30, random_state=seed)
                found = clusters.fit_predict(layout.dense(rows).clip(-5, 5))
            large = np.flatnonzero(np.bincount(found) >= self.size)
            rows = training.compiled.without_codes(rows)
            centres += [_centre(space, rows[found == each]) for each in large]
        values = training.compiled.rounded(np.vstack(centres))
        predictions = training.predict(values)
        super()._learn(replace(training, values=values, predictions=predictions, labels=None))
        # Centres lie close together, and a few changes must often go further than they do.
        self._moves = Moves.if_needed(training.compiled, space.grid)


def _centre(space: Relaxation, rows: Floats) -> Floats:
    """Return the means of the numbers and the commonest categories, among common values only.

    A column that most of the rows lack is missing, so that a query keeps its own value there.
    """
    rows, centre = space.common.confine(space.fold(rows)), np.full((1, rows.shape[1]), np.nan)
    for j, cells in enumerate(rows.T):
        if len(present := cells[~np.isnan(cells)]) >= len(cells) / 2:
            is_category = j in space.common.categories
            centre[0, j] = (
                np.bincount(present.astype(int)).argmax() if is_category else present.mean()
            )
    return space.unfold(centre)
