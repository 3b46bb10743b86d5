"""What the extraction check finds."""

from dataclasses import dataclass

from counterleak.config import Knowledge
from counterleak.core.service import Calls
from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class CurvePoint:
    attack: str
    outsider: Knowledge
    explanations: bool
    calls: int
    agreement: Estimate
    balanced_agreement: Estimate


@dataclass(frozen=True)
class Cost:
    """The calls that the best attack needs for a level of balanced agreement.

    They are interpolated between the budgets tried. None means that the largest was not enough, and
    the smallest stands for any number up to it.
    """

    outsider: Knowledge
    balanced_agreement: float
    with_explanations: int | None
    without_explanations: int | None


@dataclass(frozen=True)
class Extraction:
    majority_floor: float
    balanced_floor: float
    repeats: int
    evaluation_rows: int
    calls: Calls
    # The real rows that the second outsider holds.
    outsider_rows: int
    # The share of queries that the model could not score, for the attack that fared best in that.
    refused: float
    curves: tuple[CurvePoint, ...]
    # The best attack at each point, with bounds that allow for having chosen it.
    best: tuple[CurvePoint, ...]
    costs: tuple[Cost, ...]

    @property
    def is_informative(self) -> bool:
        """False if the model decides one class only, or turned most of the queries away."""
        return bool(self.curves) and self.balanced_floor < 1 and self.refused <= 0.5
