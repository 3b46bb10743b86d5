"""From the strength of the evidence and the controls to one of three verdicts, with its reason."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

from counterleak.attacks.outsider import Access
from counterleak.auditor.membership.results import Controls, Source, Verdict
from counterleak.core.errors import listed
from counterleak.core.leaks import KINDS, LeakKind

# `none-found` needs the best attack's AUC to be below this with confidence.
MAX_UNSEEN_AUC = 0.60


class Strength(IntEnum):
    """How strong the evidence for one kind of leak is."""

    NONE = 0
    # Too little for a leak, and too much to clear.
    SUSPECTED = 1
    # Members stand out from non-members, at `alpha`.
    SIGNIFICANT = 2
    # They do so at a level that leaves room for a small bias.
    CLEAR = 3
    # They do so by more than the difference between the two sides lets any control do.
    BEYOND_DRIFT = 4
    # Members are copied beyond coincidence, which needs no comparison with non-members.
    BEYOND_CHANCE = 5


# How alike members and non-members are: by the way they were drawn, by matching, by matching that
# leaves a difference, or not at all.
Likeness = Literal["exact", "matched", "partial", "none"]
_NEEDED: dict[Likeness, Strength] = {
    "exact": Strength.SIGNIFICANT,
    "matched": Strength.CLEAR,
    "partial": Strength.BEYOND_DRIFT,
    "none": Strength.BEYOND_CHANCE,
}

_LEAKS: dict[Source, str] = {
    "explanations": "The explanations reveal who is in the training data.",
    "model": "The model's predictions reveal who is in the training data, with no explanation.",
    "both": "The predictions reveal who is in the training data, and the explanations reveal more.",
}
_MORE = "; an outsider who can ask for explanations may do better"
_TESTED: dict[Access, str] = {
    "released": f"from the released explanations alone{_MORE}",
    "pairs": f"from the released explanations and their queries{_MORE}",
    "query": "with released explanations or with its own calls",
}
_OWN_RECORDS = (
    ". A counterfactual is mostly its own query, so this is what explaining holdout rows looks "
    "like, and such a release holds those people's own records."
)


@dataclass(frozen=True)
class AuditContext:
    """What the verdict depends on, beside the evidence and the controls."""

    access: Access
    likeness: Likeness
    # The number of counterfactuals that attacks could look at.
    released: int
    queries_are_members: bool
    # Whether a model was handed in that no attack could be run on.
    model_untested: bool
    # The upper bound on the best attack's AUC.
    most_auc: float


@dataclass(frozen=True)
class VerdictResult:
    verdict: Verdict
    source: Source | None
    # The kinds of leak that were found, and those that could be neither shown nor ruled out.
    kinds: tuple[LeakKind, ...]
    suspected: tuple[LeakKind, ...]
    reason: str
    # Whether the attacks' figures can settle a limit.
    trusted: bool


def rule(
    evidence: Mapping[LeakKind, Strength], controls: Controls, context: AuditContext
) -> VerdictResult:
    """Return the verdict. This is a pure function, and the only place that decides one."""
    needed, seen = _NEEDED[context.likeness], [k for k in KINDS if evidence.get(k, Strength.NONE)]
    kinds = tuple(kind for kind in seen if evidence[kind] >= needed)
    if context.access == "released" and _copies_holdout(controls):
        # Without its queries, a file that copies both sides may be made of people's own records.
        kinds = tuple(kind for kind in kinds if kind == "model")
    suspected = tuple(kind for kind in seen if kind not in kinds)
    untested = why_untested(controls, context)
    if context.model_untested:
        untested = untested or (
            "The model was not tested: the holdout differs too much from the training rows to be "
            "compared with them, and the model cannot be trained again on a part of them."
        )
    if kinds:
        source: Source = "both" if "model" in kinds else "explanations"
        source = "model" if kinds == ("model",) else source
        return VerdictResult("leak", source, kinds, suspected, _LEAKS[source], not untested)
    reason = untested or _doubt(suspected, context)
    if reason is not None:
        return VerdictResult("inconclusive", None, (), suspected, reason, not untested)
    reason = f"No attack did better than chance {_TESTED[context.access]}."
    return VerdictResult("none-found", None, (), (), reason, trusted=True)


def why_untested(controls: Controls, context: AuditContext) -> str | None:
    """Return why a leak in the explanations could have gone unseen, or None if none could."""
    if not context.released:
        return "There was no counterfactual for the attacks to look at, so nothing was tested."
    if _copies_holdout(controls):
        return (
            f"The explanations are made from holdout rows, copied exactly or nearly{_OWN_RECORDS}"
        )
    if context.queries_are_members:
        return (
            "The queries are training rows, and a counterfactual is mostly its own query, so the "
            "release holds members' own records whatever the explainer does."
        )
    if controls.recoded_columns:
        return (
            f"The release is coded or scaled unlike the training rows in "
            f"{listed(controls.recoded_columns)}, so no copy could be recognised."
        )
    if context.likeness == "none":
        where = f" in {listed(controls.differing_columns)}" if controls.differing_columns else ""
        return (
            f"Training and holdout rows differ so much{where} that they hardly overlap, so attacks "
            "can tell them apart without any leak."
        )
    if context.likeness == "exact" and not controls.direction.passed:
        return (
            "Non-members score higher than members, most likely because the explanations are made "
            f"from holdout rows{_OWN_RECORDS}"
        )
    if controls.planted is not None and not controls.planted.passed:
        return (
            f"There is too little to tell: with {context.released:,} explanations of this table, "
            "the audit missed planted copies of training rows."
        )
    return None


def _doubt(suspected: tuple[LeakKind, ...], context: AuditContext) -> str | None:
    """Return why a sound audit that found no leak still cannot clear, or None if it can."""
    if suspected:
        what = "The model's predictions point" if suspected == ("model",) else "The answers point"
        cause = "coincidence" if context.likeness == "exact" else "the holdout's other differences"
        return (
            f"{what} to training rows more than expected, but not clearly enough to rule out "
            f"{cause}."
        )
    if context.most_auc >= MAX_UNSEEN_AUC:
        return (
            "No attack succeeded, but there are too few targets to rule out an AUC of "
            f"{context.most_auc:.2f}."
        )
    return None


def _copies_holdout(controls: Controls) -> bool:
    return controls.holdout_copies is not None and not controls.holdout_copies.passed
