"""What an extraction attack is, and what it makes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from counterleak.attacks.outsider import Copier
from counterleak.core.specs import Specified
from counterleak.core.types import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Copy:
    attack: str
    explanations: bool
    calls: int
    # From rows encoded by the outsider's outline to the position of a class.
    decide: Callable[[Floats], Ints]


@dataclass(frozen=True)
class Attack(Specified, ABC):
    @abstractmethod
    def copy(
        self, outsider: Copier, budgets: Sequence[int], repeats: int, rng: np.random.Generator
    ) -> Iterator[Copy]:
        """`repeats` copies per budget, with and without explanations.

        Smaller budgets use the first calls of the largest. One that bought no usable answer gives
        no copy.
        """
