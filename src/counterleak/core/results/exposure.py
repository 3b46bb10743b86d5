"""Who is exposed, and how that grows. These describe a leak, and play no part in the verdict."""

from dataclasses import dataclass
from typing import Literal

from counterleak.core.results.figures import Estimate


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
