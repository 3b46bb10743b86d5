"""What the extraction check finds."""

from dataclasses import dataclass
from typing import Literal

from counterleak.core.results.figures import Calls, Estimate


@dataclass(frozen=True)
class CurvePoint:
    attack: str
    outsider: Literal["schema"]
    explanations: bool
    calls: int
    agreement: Estimate
    balanced_agreement: Estimate


@dataclass(frozen=True)
class Extraction:
    majority_floor: float
    balanced_floor: float
    repeats: int
    evaluation_rows: int
    calls: Calls
    # The share of the outsider's queries that the model could not score.
    refused: float
    curves: tuple[CurvePoint, ...]

    @property
    def is_informative(self) -> bool:
        """False if the model decides one class only, or turned most of the queries away."""
        return bool(self.curves) and self.balanced_floor < 1 and self.refused <= 0.5
