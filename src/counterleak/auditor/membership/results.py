"""What the membership check finds. The field names are the keys of report.json.

Every value is an aggregate, so that a report holds no training row. A field with a default was
added within format 1, and older reports lack it.
"""

from dataclasses import dataclass
from typing import Literal

from counterleak.attacks.outsider import Access
from counterleak.core.leaks import LeakKind
from counterleak.core.service import Calls
from counterleak.stats.controls import Control
from counterleak.stats.intervals import Estimate

Verdict = Literal["leak", "none-found", "inconclusive"]
Source = Literal["explanations", "model", "both"]


@dataclass(frozen=True)
class RocPoints:
    """An attack's ROC curve, on a fixed grid.

    Attributes
    ----------
    fpr, tpr : tuple of float
        The shares of non-members and of members who are flagged at each point.
    """

    fpr: tuple[float, ...]
    tpr: tuple[float, ...]


@dataclass(frozen=True)
class PrPoints:
    """An attack's precision-recall curve, where half of the targets are members.

    Attributes
    ----------
    recall, precision : tuple of float
        The share of members who are flagged, and the share of flagged people who are members.
    """

    recall: tuple[float, ...]
    precision: tuple[float, ...]


@dataclass(frozen=True)
class AttackResult:
    """How well one membership inference attack tells members from non-members.

    Attributes
    ----------
    name : str
        The attack's name.
    access : {"released", "pairs", "query"}
        What the outsider needs in order to run it.
    auc, pr_auc : Estimate
        The areas under its ROC curve and its precision-recall curve.
    tpr_at_1pct_fpr, tpr_at_10pct_fpr : Estimate
        The share of members that it flags when it flags 1% or 10% of non-members.
    p_value : float
        The p-value for doing no better than chance, adjusted for all tests of the audit.
    calls : Calls
        The rows that it sent to the service.
    roc : RocPoints
        Its ROC curve.
    pr : PrPoints
        Its precision-recall curve.
    """

    name: str
    access: Access
    auc: Estimate
    tpr_at_1pct_fpr: Estimate
    tpr_at_10pct_fpr: Estimate
    pr_auc: Estimate
    p_value: float
    calls: Calls
    roc: RocPoints
    pr: PrPoints


@dataclass(frozen=True)
class Headline:
    """The strongest of several attacks, with figures that allow for having chosen it.

    Attributes
    ----------
    name : str
        The attack that was chosen most often.
    auc, tpr_at_1pct_fpr : Estimate
        Its AUC, and the share of members that it flags when it flags 1% of non-members.
    """

    name: str
    auc: Estimate
    tpr_at_1pct_fpr: Estimate


@dataclass(frozen=True)
class NotRun:
    """An attack or a candidate that could not be run.

    Attributes
    ----------
    name, reason : str
        What it is called, and why it was left out.
    """

    name: str
    reason: str


@dataclass(frozen=True)
class Copies:
    """Counts of the counterfactuals that equal a training row or lie nearest to one.

    Attributes
    ----------
    released, exact : int
        The counterfactuals that were matched, and those of them that equal a training row.
    training_rows, training_rows_by_chance : float
        The distinct training rows that a counterfactual equals, and the number that chance would
        give. A row with duplicates in the holdout counts in part.
    nearest_share, nearest_share_by_chance : float
        The share of training rows among the rows nearest to a counterfactual, and among all rows.
        The first is None if there is no counterfactual.
    p_value : float
        The least adjusted p-value of the tests for whole and partial rows.
    """

    released: int
    exact: int
    training_rows: float
    training_rows_by_chance: float
    nearest_share: float | None
    nearest_share_by_chance: float
    p_value: float


@dataclass(frozen=True)
class Match:
    """The evidence for one kind of copy.

    Attributes
    ----------
    kind : str
        The kind of leak, such as "whole-rows" or "values".
    members : int
        The members who are matched.
    members_by_chance : float or None
        As many as the non-members' matches would give. None if the matches were compared with
        coincidence instead.
    columns : tuple of str
        Where they are matched. For "other-columns", the answers' column and the training file's.
    p_value : float
        The p-value, adjusted for all tests of the audit.
    """

    kind: LeakKind
    members: int
    members_by_chance: float | None
    columns: tuple[str, ...]
    p_value: float


@dataclass(frozen=True)
class Controls:
    """Tests of whether the audit was fair and strong enough. Those that were not needed are None.

    Attributes
    ----------
    sham, columns : Control
        Whether training and holdout rows look alike: to the attacks on a sham release, and column
        by column.
    beats_sham : Control or None
        Whether the real release gives away more than the sham.
    direction : Control
        Whether non-members score no higher than members.
    planted : Control or None
        Whether copies that are planted in the release are seen.
    holdout_copies : Control or None
        Whether the release is free of copies of holdout rows.
    recoded_columns : tuple of str
        The columns in which a release is coded or scaled unlike the training rows.
    differing_columns : tuple of str
        What differs most between training and holdout.
    holdout_with_twin : float
        The share of holdout rows that have a duplicate in training.
    overlap : float or None
        If the two sides differ, the share of either that has a counterpart on the other.
    matched : Control or None
        Whether they look alike once they are matched.
    """

    sham: Control
    columns: Control
    beats_sham: Control | None
    direction: Control
    planted: Control | None
    holdout_copies: Control | None
    recoded_columns: tuple[str, ...]
    differing_columns: tuple[str, ...]
    holdout_with_twin: float
    overlap: float | None = None
    matched: Control | None = None

    @property
    def rows_alike(self) -> bool:
        """Whether the holdout, as it is, looks like the training rows."""
        return self.sham.passed and self.columns.passed


@dataclass(frozen=True)
class Sampling:
    """Who was tested.

    Attributes
    ----------
    design : {"holdout", "refit", "matched"}
        Whether the non-members are the holdout, training rows left out of a refit, or holdout rows
        that are like the members.
    unit : {"row", "person"}
        What one target is.
    members, non_members, reference : int
        The targets of either kind, and the reference rows that the outsider was given.
    shadows, shadow_rows : int
        The shadow models, and the most rows that each was fitted on.
    holdout_rows_of_members : int
        The holdout rows that were set aside because their person is in the training data too.
    duplicates_merged : bool
        Whether identical rows counted once on each side, because one side has far more of them.
    """

    design: Literal["holdout", "refit", "matched"]
    unit: Literal["row", "person"]
    members: int
    non_members: int
    reference: int
    shadows: int
    shadow_rows: int
    holdout_rows_of_members: int
    duplicates_merged: bool = False


@dataclass(frozen=True)
class OwnRecords:
    """Whose queries a given release answers. Its rows are mostly those people's own records.

    Attributes
    ----------
    queries, in_training, in_holdout : int
        The distinct queries, and those of them that equal a training row or a holdout row.
    are_members : bool
        Whether more of them equal a training row than chance allows.
    """

    queries: int
    in_training: int
    in_holdout: int
    are_members: bool


@dataclass(frozen=True)
class Part:
    """The best attack's success in one part of the targets.

    Attributes
    ----------
    label : str
        The class, group or quarter.
    members, non_members : int
        Its targets.
    auc, tpr_at_1pct_fpr : Estimate
        The attack's figures among them.
    """

    label: str
    members: int
    non_members: int
    auc: Estimate
    tpr_at_1pct_fpr: Estimate


@dataclass(frozen=True)
class Breakdown:
    """The leak in each part of the targets. It plays no part in the verdict.

    Attributes
    ----------
    by : {"class", "decision", "group", "boundary"}
        What the targets are split by.
    column : str or None
        For "group", the user's column.
    parts : tuple of Part
        The parts that are large enough to show.
    p_value : float or None
        The p-value for all parts having one AUC. None with fewer than two.
    """

    by: Literal["class", "decision", "group", "boundary"]
    column: str | None
    parts: tuple[Part, ...]
    p_value: float | None


@dataclass(frozen=True)
class GrowthPoint:
    """The leak when only a part of the release is public.

    Attributes
    ----------
    released : int
        The counterfactuals in that part.
    auc, tpr_at_1pct_fpr : Estimate
        The figures of the best quick attack on them.
    training_rows : float
        The distinct training rows that they equal.
    """

    released: int
    auc: Estimate
    tpr_at_1pct_fpr: Estimate
    training_rows: float


@dataclass(frozen=True)
class Linkage:
    """How often quasi-identifiers link a counterfactual to one training row.

    Attributes
    ----------
    columns : tuple of str
        The quasi-identifiers.
    singled_out, singled_out_by_chance : Estimate
        The shares of counterfactuals, and of holdout rows, whose quasi-identifiers fit exactly one
        training row.
    disclosed, disclosed_by_chance : Estimate
        The shares whose other columns are that row's too.
    """

    columns: tuple[str, ...]
    singled_out: Estimate
    singled_out_by_chance: Estimate
    disclosed: Estimate
    disclosed_by_chance: Estimate


@dataclass(frozen=True)
class Distribution:
    """One column's histogram among the training rows and among the counterfactuals.

    Attributes
    ----------
    column : str
        The column's name.
    bins : tuple of str
        The ranges or categories.
    training, released : tuple of float
        The shares of rows in each bin.
    total_variation : float
        The total variation distance between the two.
    """

    column: str
    bins: tuple[str, ...]
    training: tuple[float, ...]
    released: tuple[float, ...]
    total_variation: float


@dataclass(frozen=True, kw_only=True)
class Membership:
    """Whether the model or its explanations reveal who is in the training data.

    Attributes
    ----------
    verdict : {"leak", "none-found", "inconclusive"}
        The outcome of the check.
    source : {"explanations", "model", "both"} or None
        Where the leak is.
    kinds, suspected : tuple of str
        The kinds of leak that were found, and those that were neither shown nor ruled out.
    access : {"released", "pairs", "query"}
        The strongest access to explanations that was tested.
    reason : str
        Why the verdict is what it is.
    p_value, alpha : float
        The p-value of the family-wise test, and its level.
    headline : Headline
        The best of all attacks.
    attacks : tuple of AttackResult
        Every attack that was run.
    not_run : tuple of NotRun
        Those that could not be.
    by_access : dict of Headline
        For each access, the best attack that needs no more.
    model_alone : Headline or None
        The best attack that uses no explanation.
    explanations_add : Estimate or None
        The AUC that the explanations add to that.
    epsilon_lower_bound : float or None
        No guarantee for the whole service could have a smaller epsilon. None unless `trusted`.
    breakdowns : tuple of Breakdown
        The leak by class, decision, distance to the boundary and group.
    growth : tuple of GrowthPoint
        The leak as more of the release is public.
    linkage : Linkage or None
        The linkage figures, if quasi-identifiers were given.
    distributions : tuple of Distribution
        Histograms of the columns that differ most.
    own_records : OwnRecords or None
        Whose queries a given release answers.
    copies : Copies
        Counts of copied rows.
    matches : tuple of Match
        The evidence for each kind of copy.
    controls : Controls
        Whether the audit was fair and strong enough.
    sampling : Sampling
        Who was tested.
    trusted : bool
        False if a control failed, so that the figures cannot settle a limit.
    explanations_tested : bool
        False if a leak in the explanations could have gone unseen.
    """

    verdict: Verdict
    source: Source | None
    kinds: tuple[LeakKind, ...] = ()
    suspected: tuple[LeakKind, ...] = ()
    access: Access
    reason: str
    p_value: float
    alpha: float
    headline: Headline
    attacks: tuple[AttackResult, ...]
    not_run: tuple[NotRun, ...]
    by_access: dict[Access, Headline]
    model_alone: Headline | None
    explanations_add: Estimate | None
    epsilon_lower_bound: float | None
    breakdowns: tuple[Breakdown, ...]
    growth: tuple[GrowthPoint, ...]
    linkage: Linkage | None
    distributions: tuple[Distribution, ...]
    own_records: OwnRecords | None
    copies: Copies
    matches: tuple[Match, ...] = ()
    controls: Controls
    sampling: Sampling
    trusted: bool
    explanations_tested: bool


@dataclass(frozen=True)
class Unfinished:
    """What report.json has in place of a membership check that was cut short."""

    reason: str
    verdict: Literal["inconclusive"] = "inconclusive"
    source: None = None
    access: Literal["query"] = "query"
    p_value: None = None
    headline: None = None
    attacks: tuple[()] = ()
    not_run: tuple[()] = ()
