"""What a membership attack is."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterleak.core.outsider import Access, Outsider, People
from counterleak.core.types import Floats


@dataclass(frozen=True)
class Attack:
    name: str
    access: Access
    # One finite score per target, where higher means member.
    score: Callable[[Outsider, People, np.random.Generator], Floats]
    # False for an attack on the model alone, which shows what explanations add.
    reads_explanations: bool = True
