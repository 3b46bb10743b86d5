"""Distance to the closest record (Chen et al., 2020): a member lies near some released row."""

from typing import Literal

import numpy as np
import pandas as pd

from counterleak.core.outsider import Outsider, People
from counterleak.core.types import Floats
from counterleak.search.neighbours import Neighbours


def score(
    outsider: Outsider, targets: People, rng: np.random.Generator, *, norm: Literal[1, 2]
) -> Floats:
    return -closest(outsider, targets, outsider.released, norm)


def closest(outsider: Outsider, targets: People, rows: pd.DataFrame, norm: Literal[1, 2]) -> Floats:
    """Each target's distance to the nearest of `rows`, in standard deviations of the reference."""
    profile = outsider.profile.extended(rows)
    index = Neighbours(profile, profile.encode(rows), scale=profile.spread)
    return index.nearest(profile.encode(targets.rows), norm=norm)[0][:, 0]
