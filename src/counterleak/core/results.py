"""What an audit finds. The field names are the keys of report.json. All values are aggregates."""

from dataclasses import dataclass
from typing import Any, Literal

from counterleak.core.outsider import Access

Verdict = Literal["leak", "none-found", "inconclusive"]
Source = Literal["explanations", "model", "both"]
Outcome = Literal["met", "exceeded", "undecided"]


@dataclass(frozen=True)
class Estimate:
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True)
class Quality:
    explainer: str
    # The held-out rows that were owed an explanation. The means are None if none got one.
    queries: int
    validity: float | None
    changed_features: float | None
    distance: float | None
    copies_of_training_rows: float | None


@dataclass(frozen=True)
class Calls:
    predict: int
    explain: int


@dataclass(frozen=True)
class RocPoints:
    fpr: tuple[float, ...]
    tpr: tuple[float, ...]


@dataclass(frozen=True)
class AttackResult:
    name: str
    access: Access
    auc: Estimate
    tpr_at_1pct_fpr: Estimate
    tpr_at_10pct_fpr: Estimate
    pr_auc: Estimate
    # Adjusted for the whole family of tests.
    p_value: float
    calls: Calls
    roc: RocPoints


@dataclass(frozen=True)
class Headline:
    name: str
    auc: Estimate
    tpr_at_1pct_fpr: Estimate


@dataclass(frozen=True)
class NotRun:
    name: str
    reason: str


@dataclass(frozen=True)
class Copies:
    released: int
    # Counterfactuals that equal a training row.
    exact: int
    # Distinct rows that a counterfactual equals, beside the number that chance would give. A row
    # with twins in the holdout counts in part.
    training_rows: float
    training_rows_by_chance: float
    # The share of training rows among the rows that lie nearest to a counterfactual.
    nearest_share: float | None
    nearest_share_by_chance: float
    p_value: float


@dataclass(frozen=True)
class Control:
    passed: bool
    p_value: float


@dataclass(frozen=True)
class Controls:
    # Training and holdout rows look alike to the no-box attacks on a sham release.
    sham: Control
    # They look alike column by column, too.
    columns: Control
    # The real release gives away more than the sham. Run only if a finding depends on it.
    beats_sham: Control | None
    # Non-members do not score higher than members.
    direction: Control
    # Copies planted in the release are seen. Run only if nothing else was found.
    planted: Control | None
    differing_columns: tuple[str, ...]
    holdout_with_twin: float

    @property
    def rows_alike(self) -> bool:
        return self.sham.passed and self.columns.passed


@dataclass(frozen=True)
class Sampling:
    # `refit`: the explainer was fitted on part of training, and the rest gave the non-members.
    design: Literal["holdout", "refit"]
    members: int
    non_members: int
    reference: int


@dataclass(frozen=True)
class Membership:
    verdict: Verdict
    source: Source | None
    access: Access
    reason: str
    p_value: float
    alpha: float
    headline: Headline
    attacks: tuple[AttackResult, ...]
    not_run: tuple[NotRun, ...]
    copies: Copies
    controls: Controls
    sampling: Sampling
    # False if a control failed, so that the figures cannot settle a limit.
    trusted: bool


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


@dataclass(frozen=True)
class DecisionSummary:
    rule: str
    favourable: str | None
    # Of the holdout rows: the share decided as each class, and outside the favourable one.
    shares: dict[str, float]
    rejected: float | None
    refused: float
    accuracy: float | None


@dataclass(frozen=True)
class LimitCheck:
    name: str
    limit: float
    measured: Estimate | None
    outcome: Outcome
    calls: int | None = None


@dataclass(frozen=True)
class Findings:
    decision: DecisionSummary
    explanations: Quality
    membership: Membership | None
    extraction: Extraction | None
    limits: tuple[LimitCheck, ...]
    exit_status: int


@dataclass(frozen=True)
class Input:
    role: str
    # The file's name without its folder, or None for an object in memory.
    file: str | None
    sha256: str


@dataclass(frozen=True)
class Run:
    """What it takes to repeat an audit."""

    model: str
    stand_in: bool
    target: str | None
    features: dict[str, str]
    training_rows: int
    holdout_rows: int
    holdout_given: bool
    checks: tuple[str, ...]
    seed: int
    config: dict[str, Any]
    inputs: tuple[Input, ...]
    versions: dict[str, str]
