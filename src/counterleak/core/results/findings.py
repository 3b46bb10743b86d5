"""A whole audit: its findings, and what it was run on."""

from dataclasses import dataclass
from typing import Any, Literal

from counterleak.core.results.extraction import Extraction
from counterleak.core.results.figures import Estimate
from counterleak.core.results.membership import Membership
from counterleak.core.results.privacy import Privacy
from counterleak.core.results.quality import Quality
from counterleak.core.results.stopped import Stopped

Outcome = Literal["met", "exceeded", "undecided"]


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
    # None for a release that came without its model.
    decision: DecisionSummary | None
    explanations: Quality
    membership: Membership | None
    extraction: Extraction | None
    limits: tuple[LimitCheck, ...]
    exit_status: int
    privacy: Privacy | None = None
    # Set if an endpoint failed before the audit was done.
    stopped: Stopped | None = None


@dataclass(frozen=True)
class Input:
    role: str
    # The file's name without its folder, or None for an object in memory.
    file: str | None
    sha256: str


@dataclass(frozen=True)
class Run:
    """What it takes to repeat an audit."""

    model: str | None
    stand_in: bool
    target: str | None
    person: str | None
    features: dict[str, str]
    # The training table's other columns, each with the reason why it is no feature.
    left_out: dict[str, str]
    # What else was made of the columns, and is worth a look.
    notes: tuple[str, ...]
    training_rows: int
    holdout_rows: int
    holdout_given: bool
    policies: tuple[str, ...]
    checks: tuple[str, ...]
    seed: int
    config: dict[str, Any]
    inputs: tuple[Input, ...]
    versions: dict[str, str]
