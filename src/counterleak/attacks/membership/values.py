"""Look for each of a target's values anywhere in the released rows.

An explainer that snaps to observed values, or samples them, releases cells of training rows that
may be far from the counterfactual. A rare value that is released probably belongs to a member.
"""

import numpy as np
import pandas as pd

from counterleak.attacks.membership.scales import to_float32
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.profile import Profile
from counterleak.core.types import Floats


def score(outsider: Outsider, targets: People, rng: np.random.Generator) -> Floats:
    """Sum, over a target's values, how much more often each is released than equally rare ones."""
    known = targets.joined(outsider.reference).rows
    profile, values = Profile.with_values(outsider.schema, known)
    released = to_float32(profile.encode(outsider.released))
    scores = np.zeros(len(known))
    for cells, given in zip(to_float32(values).T, released.T, strict=True):
        column = pd.Series(cells)
        holders = column.groupby(cells, dropna=False).transform("size")
        is_released = column.isin(given)
        # Values of equal rarity show how often one is released. A column that is mostly left
        # unchanged, or is made of continuous moves, then counts for little.
        usual = is_released.groupby(holders).transform("mean")
        scores += ((is_released - usual) / holders).to_numpy()
    return scores[: len(targets)]
