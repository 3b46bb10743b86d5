"""What a membership attack is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from counterleak.core.outsider import Access, Outsider, People


@dataclass(frozen=True)
class Attack:
    """Guesses which targets are in the training data, from what an outsider has.

    `score` returns one number per target, where higher means member and NaN means no idea.
    """

    name: str
    access: Access
    score: Callable[[Outsider, People, np.random.Generator], ArrayLike | Mapping[str, ArrayLike]]
    # If the same work gives several scores, `score` returns a mapping with these keys.
    scores: tuple[str, ...] = ()
    # False for an attack on the model alone, which shows what explanations add.
    reads_explanations: bool = True
    # What `outsider.shadows` must copy: the model, or the model and the explainer.
    shadows: Literal["model", "explainer"] | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return self.scores or (self.name,)
