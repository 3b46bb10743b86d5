"""What an audit finds, and what it was run on. The field names are the keys of report.json."""

from dataclasses import dataclass
from typing import Any, Literal

from counterleak.auditor.extraction.results import Extraction
from counterleak.auditor.membership.results import Membership
from counterleak.pipeline.provenance import Input
from counterleak.privacy.results import Privacy
from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class Quality:
    explainer: str
    # The held-out rows that were owed an explanation. The means are None if none got one.
    queries: int
    validity: float | None
    changed_features: float | None
    distance: float | None
    copies_of_training_rows: float | None
    # The share of the queries, real rows from outside training, that equal a training row.
    copies_by_chance: float | None = None
    prediction_gain: float | None = None
    actionability: float | None = None
    # An autoencoder's error, so lower is more realistic.
    realism: float | None = None
    realism_of_queries: float | None = None
    # None unless some query got several counterfactuals.
    diversity: float | None = None


@dataclass(frozen=True)
class Stopped:
    reason: str
    # Rows sent, retries included, and the most that the whole audit would have needed.
    calls: int
    planned_calls: int
    finished_checks: tuple[str, ...]


@dataclass(frozen=True)
class Unfinished:
    """What report.json has for a membership check that was cut short."""

    reason: str
    verdict: Literal["inconclusive"] = "inconclusive"
    source: None = None
    access: Literal["query"] = "query"
    p_value: None = None
    headline: None = None
    attacks: tuple[()] = ()
    not_run: tuple[()] = ()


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
