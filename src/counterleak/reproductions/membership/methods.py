"""The four explainers as the membership paper has them, where that differs from an audit's."""

from dataclasses import dataclass
from itertools import product

from counterleak.core.schema import Schema
from counterleak.core.types import Floats, Ints
from counterleak.explainers import EXPLAINERS, DiceGradient, Explainer, Scfe
from counterleak.explainers.batch import Queries

# Finer than any column's own precision, so that in effect nothing is rounded.
_UNROUNDED = 9
_PROXIMITIES, _DIVERSITIES = (0.5, 1.0, 2.0), (0.1, 0.5, 1.0)


@dataclass(eq=False)
class PlainDice(DiceGradient):
    """Equation 7 alone. Pulling answers back to the boundary would undo what its weights do."""

    keeps_to_common_values = False

    @property
    def _least_steps(self) -> int:
        return 40

    def _tidy(self, queries: Queries, rows: Floats, owner: Ints) -> Floats:
        return rows


@dataclass(eq=False)
class PlainScfe(Scfe):
    """Bounded by the training range itself, as in the paper."""

    keeps_to_common_values = False


@dataclass(frozen=True)
class Method:
    name: str
    # The rest are for `dice-gradient`.
    proximity: float = 0.1
    diversity: float = 1.0
    numbers_only: bool = False
    per_query: int = 1

    @property
    def codes_categories(self) -> bool:
        """The paper's SCFE, and so its model, take category codes for numbers."""
        return self.name == Scfe.name

    @property
    def is_interior(self) -> bool:
        """Whether it is no corner of `DICE_GRID`. A quick run tries the corners only."""
        return self.proximity == _PROXIMITIES[1] or self.diversity == _DIVERSITIES[1]

    def explainer(self, schema: Schema, seed: int) -> Explainer:
        if self.codes_categories:
            return PlainScfe(decimals=dict.fromkeys(schema.columns, _UNROUNDED), seed=seed)
        if self.name != DiceGradient.name:
            return EXPLAINERS[self.name](seed=seed)
        categories = [
            c for c, is_one in zip(schema.columns, schema.categorical, strict=True) if is_one
        ]
        frozen = categories if self.numbers_only else None
        return PlainDice(self.per_query, self.proximity, self.diversity, frozen=frozen, seed=seed)


METHODS = tuple(map(Method, ("nice", "dice-gradient", "dice-kdtree", "scfe")))
# A lone counterfactual has nothing to differ from, so these give each query two.
DICE_GRID = tuple(
    Method(DiceGradient.name, *settings, per_query=2)
    for settings in product(_PROXIMITIES, _DIVERSITIES, (False, True))
)
