"""What the extraction check finds. The field names are the keys of report.json."""

from dataclasses import dataclass

from counterleak.config import Knowledge
from counterleak.core.service import Calls
from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class CurvePoint:
    """How well one attack's surrogate agrees with the model after some number of calls.

    Attributes
    ----------
    attack : str
        The attack's spec.
    outsider : {"schema", "rows"}
        Whether the outsider knows only the columns and their rough scale, or some real rows too.
    explanations : bool
        Whether it asked for explanations, or for predictions only.
    calls : int
        The rows that it sent.
    agreement, balanced_agreement : Estimate
        The share of holdout rows on which the two agree, and the mean of that over the classes.
    """

    attack: str
    outsider: Knowledge
    explanations: bool
    calls: int
    agreement: Estimate
    balanced_agreement: Estimate


@dataclass(frozen=True)
class Cost:
    """The calls that the best attack needs for a level of balanced agreement.

    Attributes
    ----------
    outsider : {"schema", "rows"}
        What the outsider knows.
    balanced_agreement : float
        The level.
    with_explanations, without_explanations : int or None
        The calls, interpolated between the budgets tried. None means that the largest budget was
        not enough, and the smallest stands for any number up to it.
    """

    outsider: Knowledge
    balanced_agreement: float
    with_explanations: int | None
    without_explanations: int | None


@dataclass(frozen=True)
class Extraction:
    """How cheaply an outsider can train a surrogate that decides as the model does.

    Attributes
    ----------
    majority_floor, balanced_floor : float
        The agreement and the balanced agreement of a constant guess.
    repeats, evaluation_rows : int
        The runs of each attack, and the holdout rows that its surrogates were scored on.
    calls : Calls
        The rows that all attacks sent.
    outsider_rows : int
        The real rows that the second outsider holds.
    refused : float
        The least share of an attack's queries that the model could not score.
    curves : tuple of CurvePoint
        Every attack at every budget.
    best : tuple of CurvePoint
        The best attack at each point, with bounds that allow for having chosen it.
    costs : tuple of Cost
        The calls needed for each level of agreement.
    """

    majority_floor: float
    balanced_floor: float
    repeats: int
    evaluation_rows: int
    calls: Calls
    outsider_rows: int
    refused: float
    curves: tuple[CurvePoint, ...]
    best: tuple[CurvePoint, ...]
    costs: tuple[Cost, ...]

    @property
    def is_informative(self) -> bool:
        """False if the model decides one class only, or turned most of the queries away."""
        return bool(self.curves) and self.balanced_floor < 1 and self.refused <= 0.5
