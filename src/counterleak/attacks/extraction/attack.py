"""The interface of a model extraction attack, and the surrogate models that it yields."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.core.specs import Specified
from counterleak.core.types import Floats, Ints


@dataclass(frozen=True, eq=False, repr=False)
class Surrogate:
    """A surrogate of the model, with the attack and the number of calls that produced it."""

    attack: str
    explanations: bool
    calls: int
    # Maps rows, encoded by the outsider's outline, to the position of the predicted class.
    decide: Callable[[Floats], Ints]


@dataclass(frozen=True)
class Attack(Specified, ABC):
    """The base class of extraction attacks. A subclass has a `name`, and settings as fields."""

    @abstractmethod
    def copy(
        self,
        outsider: ExtractionOutsider,
        budgets: Sequence[int],
        repeats: int,
        rng: np.random.Generator,
    ) -> Iterator[Surrogate]:
        """Yield `repeats` surrogates for each budget of calls, without explanations and with them.

        A smaller budget uses the first calls of the largest. A budget within which no usable answer
        came back yields no surrogate.
        """
