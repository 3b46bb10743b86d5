"""Calibrated DCR (Chen et al., 2020): a member is nearer to the release than to the reference."""

from typing import Literal

import numpy as np

from counterleak.core.outsider import Outsider, People
from counterleak.core.types import Floats
from counterleak.membership.dcr import closest


def score(
    outsider: Outsider, targets: People, rng: np.random.Generator, *, norm: Literal[1, 2]
) -> Floats:
    to_reference = closest(outsider, targets, outsider.reference.rows, norm)
    return to_reference - closest(outsider, targets, outsider.released, norm)
