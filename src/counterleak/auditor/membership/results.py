"""What the membership check finds. The field names are the keys of report.json."""

from dataclasses import dataclass
from typing import Literal

from counterleak.attacks.outsider import Access
from counterleak.core.leaks import LeakKind
from counterleak.core.service import Calls
from counterleak.stats.controls import Control
from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class Part:
    label: str
    members: int
    non_members: int
    auc: Estimate
    tpr_at_1pct_fpr: Estimate


@dataclass(frozen=True)
class Breakdown:
    by: Literal["class", "decision", "group", "boundary"]
    # The user's column, for `group`.
    column: str | None
    parts: tuple[Part, ...]
    # For the parts all having one AUC. None with fewer than two.
    p_value: float | None


@dataclass(frozen=True)
class GrowthPoint:
    released: int
    auc: Estimate
    tpr_at_1pct_fpr: Estimate
    # Distinct training rows that are copied exactly.
    training_rows: float


@dataclass(frozen=True)
class Linkage:
    """Shares of counterfactuals, each beside the same share of holdout rows."""

    columns: tuple[str, ...]
    # Exactly one training row has these quasi-identifiers.
    singled_out: Estimate
    singled_out_by_chance: Estimate
    # That, and the other columns are that row's too.
    disclosed: Estimate
    disclosed_by_chance: Estimate


@dataclass(frozen=True)
class Distribution:
    column: str
    bins: tuple[str, ...]
    training: tuple[float, ...]
    released: tuple[float, ...]
    total_variation: float


Verdict = Literal["leak", "none-found", "inconclusive"]
Source = Literal["explanations", "model", "both"]


@dataclass(frozen=True)
class RocPoints:
    fpr: tuple[float, ...]
    tpr: tuple[float, ...]


@dataclass(frozen=True)
class PrPoints:
    recall: tuple[float, ...]
    precision: tuple[float, ...]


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
    pr: PrPoints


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
class Match:
    """The evidence for one kind of copy."""

    kind: LeakKind
    # The members who are matched. Beside them, as many as the non-members' matches would give, or
    # None where they were compared with coincidence instead.
    members: int
    members_by_chance: float | None
    # Where they are matched. For `other-columns`: the answers' column, then the training file's.
    columns: tuple[str, ...]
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
    # The release does not copy holdout rows. Run only if it could have.
    holdout_copies: Control | None
    # The columns in which a release is coded or scaled unlike the training rows.
    recoded_columns: tuple[str, ...]
    differing_columns: tuple[str, ...]
    holdout_with_twin: float
    # If the two sides differ: the share of either that has a counterpart on the other, and whether
    # they look alike once they are matched.
    overlap: float | None = None
    matched: Control | None = None

    @property
    def rows_alike(self) -> bool:
        return self.sham.passed and self.columns.passed


@dataclass(frozen=True)
class Sampling:
    # `refit`: the explainer was fitted on part of training, and the rest gave the non-members.
    # `matched`: members were compared only with holdout rows that are like them.
    design: Literal["holdout", "refit", "matched"]
    unit: Literal["row", "person"]
    members: int
    non_members: int
    reference: int
    shadows: int
    # The rows that each shadow was fitted on, at most.
    shadow_rows: int
    # Holdout rows that were set aside because their person is in the training data too.
    holdout_rows_of_members: int
    # Whether identical rows on one side counted once, because one side has far more of them.
    duplicates_merged: bool


@dataclass(frozen=True)
class OwnRecords:
    """Whose queries a given release answers. Its rows are mostly those people's own."""

    queries: int
    in_training: int
    in_holdout: int
    # More of them equal a training row than chance allows.
    are_members: bool


@dataclass(frozen=True)
class Membership:
    verdict: Verdict
    source: Source | None
    # The kinds of leak found, the plainest first, and those neither shown nor ruled out.
    kinds: tuple[LeakKind, ...]
    suspected: tuple[LeakKind, ...]
    access: Access
    reason: str
    p_value: float
    alpha: float
    headline: Headline
    attacks: tuple[AttackResult, ...]
    not_run: tuple[NotRun, ...]
    # The best attack with each access or less.
    by_access: dict[Access, Headline]
    model_alone: Headline | None
    # The rise in AUC from the model alone to the model with its explanations.
    explanations_add: Estimate | None
    # None if a control spoils the figures.
    epsilon_lower_bound: float | None
    breakdowns: tuple[Breakdown, ...]
    growth: tuple[GrowthPoint, ...]
    linkage: Linkage | None
    distributions: tuple[Distribution, ...]
    own_records: OwnRecords | None
    copies: Copies
    matches: tuple[Match, ...]
    controls: Controls
    sampling: Sampling
    # False if a control failed, so that the figures cannot settle a limit.
    trusted: bool
    # False if a leak in the explanations could have gone unseen, whatever the model gives away.
    explanations_tested: bool
