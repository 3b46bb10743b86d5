"""Infer membership from the values that a counterfactual changed in its query.

An instance-based explainer takes all the changed values from one training row near the query. A
target that has all those values is probably that row, especially if they are rare and it lies near
the counterfactual.
"""

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import to_float32
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile, same
from counterleak.core.types import Floats
from counterleak.search.neighbours import Neighbours

# How many known records near each counterfactual are considered as its source.
_CANDIDATES = 48
# Features are correlated, so their joint surprisal is less than the sum.
_INDEPENDENCE = 0.7
_CELLS = 4_000_000


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Sum, over all pairs, the log likelihood ratio that the target is the pair's source."""
    assert outsider.queries is not None
    known = targets.joined(outsider.reference).rows
    profile = Profile.of(outsider.schema, known).extended(outsider.queries, outsider.released)
    records, before, after = map(profile.encode, (known, outsider.queries, outsider.released))
    counts = [
        pd.Series(cells).groupby(cells, dropna=False).transform("size") for cells in records.T
    ]
    surprisal = np.log((len(records) + 1) / np.column_stack(counts))

    scores = np.zeros(len(records))
    candidates = Neighbours(profile, records).nearest(after, _CANDIDATES)[1]
    records, before, after = map(to_float32, (records, before, after))
    for part in chunks(len(after), _CELLS // (_CANDIDATES * records.shape[1])):
        near, changed = candidates[part], ~same(before[part], after[part])
        matches = (same(records[near], after[part, None]) | ~changed[:, None]).all(axis=2)
        pair, rank = np.nonzero(matches & changed.any(axis=1, keepdims=True))
        row = near[pair, rank]
        rarity = np.exp(
            -np.minimum(_INDEPENDENCE * (surprisal[row] * changed[pair]).sum(axis=1), 200)
        )
        coincidence = ((matches.sum(axis=1)[pair] - 1) / near.shape[1] + rarity) / 2
        scores += np.bincount(row, np.log1p(1 / (2 + rank) ** 2 / coincidence), len(records))
    return scores[: len(targets)]
