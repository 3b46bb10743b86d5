"""Read a target's values in what a counterfactual changed.

An instance-based explainer takes all the changed values from one training row near the query. A
target that has them all is likely that row, the more so the rarer they are and the nearer it lies.
"""

import numpy as np
import pandas as pd

from counterleak.core.jobs import chunks
from counterleak.core.outsider import Outsider, People
from counterleak.core.profile import Profile, same
from counterleak.core.types import Floats
from counterleak.membership.units import single
from counterleak.search.neighbours import Neighbours

# The known rows nearest to a counterfactual, among which its source is sought.
_CANDIDATES = 48
# Features are correlated, so their joint surprisal is less than the sum.
_INDEPENDENCE = 0.7
_CELLS = 4_000_000


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """The sum, over pairs, of the log likelihood ratio of the target being the pair's source."""
    assert outsider.queries is not None
    known = targets.joined(outsider.reference).rows
    profile = Profile.of(outsider.schema, known).extended(outsider.queries, outsider.released)
    crowd, before, after = map(profile.encode, (known, outsider.queries, outsider.released))
    counts = [pd.Series(cells).groupby(cells, dropna=False).transform("size") for cells in crowd.T]
    surprisal = np.log((len(crowd) + 1) / np.column_stack(counts))

    scores = np.zeros(len(crowd))
    candidates = Neighbours(profile, crowd).nearest(after, _CANDIDATES)[1]
    crowd, before, after = map(single, (crowd, before, after))
    for part in chunks(len(after), _CELLS // (_CANDIDATES * crowd.shape[1])):
        near, changed = candidates[part], ~same(before[part], after[part])
        matches = (same(crowd[near], after[part, None]) | ~changed[:, None]).all(axis=2)
        pair, rank = np.nonzero(matches & changed.any(axis=1, keepdims=True))
        row = near[pair, rank]
        rarity = np.exp(
            -np.minimum(_INDEPENDENCE * (surprisal[row] * changed[pair]).sum(axis=1), 200)
        )
        coincidence = ((matches.sum(axis=1)[pair] - 1) / near.shape[1] + rarity) / 2
        scores += np.bincount(row, np.log1p(1 / (2 + rank) ** 2 / coincidence), len(crowd))
    return scores[: len(targets)]
