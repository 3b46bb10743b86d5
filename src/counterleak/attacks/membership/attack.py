"""What a membership attack is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from counterleak.attacks.outsider import Access, Outsider, People
from counterleak.core.leaks import LeakKind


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
    # If True, `score` returns a line of measurements for each target. The auditor then learns a
    # score from the labels of other targets, as an outsider could who knows some members.
    learns: bool = False
    # The kind of leak that its success shows, if it reads explanations.
    kind: LeakKind = "inference"

    @property
    def names(self) -> tuple[str, ...]:
        return self.scores or (self.name,)
