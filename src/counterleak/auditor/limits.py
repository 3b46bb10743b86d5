"""Limits, and the exit status that they and the verdict lead to."""

from collections.abc import Collection

from counterleak.auditor.extraction.results import Extraction
from counterleak.auditor.membership.results import Membership
from counterleak.auditor.results import LimitCheck, Outcome, Quality
from counterleak.config import Limits
from counterleak.core.leaks import COPY_KINDS, CopyKind, LeakKind
from counterleak.stats.intervals import Estimate, proportion

EXIT_STATUS: dict[Outcome, int] = {"met": 0, "exceeded": 3, "undecided": 4}
_BY_VERDICT: dict[str, Outcome] = {
    "none-found": "met",
    "leak": "exceeded",
    "inconclusive": "undecided",
}
_PARTS: dict[CopyKind, tuple[CopyKind, ...]] = {
    "whole-rows": ("partial-rows", "values", "extremes"),
    "partial-rows": ("values", "extremes"),
    "values": ("extremes",),
}


def check_limits(
    limits: Limits, quality: Quality, membership: Membership | None, extraction: Extraction | None
) -> tuple[LimitCheck, ...]:
    checks = []
    if membership is not None:
        best = membership.headline
        for name, limit, measured in (
            ("max_auc", limits.max_auc, best.auc),
            ("max_tpr_at_1pct_fpr", limits.max_tpr_at_1pct_fpr, best.tpr_at_1pct_fpr),
        ):
            if limit is not None:
                outcome = _at_most(limit, measured) if membership.trusted else "undecided"
                checks.append(LimitCheck(name, limit, measured, outcome))
        if limits.covers_membership and (outcome := _copies(limits, membership)) != "met":
            checks.append(LimitCheck("copies", 0, None, outcome))
    if limits.min_validity is not None:
        checks.append(_validity(limits.min_validity, quality))
    if extraction is not None and limits.max_balanced_agreement is not None:
        checks.append(_agreement(limits.max_balanced_agreement, limits, extraction))
    return tuple(checks)


def exit_status(
    limits: Limits, checks: tuple[LimitCheck, ...], membership: Membership | None
) -> int:
    """Limits replace the verdict for what they cover, and the worst outcome decides."""
    outcomes = {check.outcome for check in checks}
    if membership is not None and not limits.covers_membership:
        outcomes.add(_BY_VERDICT[membership.verdict])
    if "exceeded" in outcomes:
        return EXIT_STATUS["exceeded"]
    return EXIT_STATUS["undecided" if "undecided" in outcomes else "met"]


def _unwaived(kinds: Collection[LeakKind], waived: Collection[CopyKind]) -> list[CopyKind]:
    """Return the kinds of copy that the config has not waived. A row's parts go with the row."""
    covered = {part for kind in waived for part in (kind, *_PARTS.get(kind, ()))}
    return [kind for kind in COPY_KINDS if kind in kinds and kind not in covered]


def _copies(limits: Limits, membership: Membership) -> Outcome:
    """A few copied rows hardly move an AUC, so no limit on that excuses them."""
    if _unwaived(membership.kinds, limits.waive):
        return "exceeded"
    return "undecided" if _unwaived(membership.suspected, limits.waive) else "met"


def _at_most(limit: float, measured: Estimate) -> Outcome:
    if measured.high <= limit:
        return "met"
    return "exceeded" if measured.low > limit else "undecided"


def _validity(limit: float, quality: Quality) -> LimitCheck:
    if quality.validity is None:
        return LimitCheck("min_validity", limit, None, "undecided")
    measured = proportion(quality.validity, quality.queries)
    mirrored = Estimate(-measured.value, -measured.high, -measured.low)
    return LimitCheck("min_validity", limit, measured, _at_most(-limit, mirrored))


def _agreement(limit: float, limits: Limits, extraction: Extraction) -> LimitCheck:
    """The outsider may ask for explanations or not, whichever serves it better."""
    name, calls = "max_balanced_agreement", limits.calls
    found = [
        point.balanced_agreement
        for point in extraction.best
        if point.calls == calls and point.outsider in ("schema", limits.outsider)
    ]
    if not found or not extraction.is_informative:
        return LimitCheck(name, limit, None, "undecided", calls)
    best = Estimate(
        *(max(getattr(each, end) for each in found) for end in ("value", "low", "high"))
    )
    return LimitCheck(name, limit, best, _at_most(limit, best), calls)
