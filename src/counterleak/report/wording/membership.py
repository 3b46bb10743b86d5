"""The membership check in plain words."""

import math

from counterleak.auditor.membership.results import Breakdown, Membership
from counterleak.report.wording.kinds import match_finding
from counterleak.report.wording.numbers import counted, percent

_BREAKDOWNS = {
    "class": "By true class",
    "decision": "By the model's decision",
    "boundary": "By distance to the decision boundary",
}
_OUTSIDERS = {
    "released": "who holds these explanations",
    "pairs": "who holds these explanations and their queries",
    "query": "who collects explanations and asks for more",
}
_UNEQUAL = 0.05


def membership_finding(membership: Membership) -> str:
    best = membership.headline
    if membership.verdict == "inconclusive":
        return membership.reason
    if membership.verdict == "none-found":
        return (
            f"An outsider {_OUTSIDERS[membership.access]} does no better than guessing "
            f"who is in the training data: the AUC is at most {best.auc.high:.2f}, where guessing "
            "gives 0.50. That is evidence, not a guarantee."
        )
    attack = next((each for each in membership.attacks if each.name == best.name), None)
    if attack is None or attack.p_value > membership.alpha or not membership.trusted:
        return _leak_without_headline(membership)
    people = membership.sampling.members + membership.sampling.non_members
    if attack.access != "query":
        means = f"From {counted(membership.copies.released, 'explanation')} given to other people"
    else:
        spent = {"explanation": attack.calls.explain, "prediction": attack.calls.predict}
        parts = [counted(math.ceil(calls / people), noun) for noun, calls in spent.items() if calls]
        means = f"With {' and '.join(parts)} per person"
        means = means if parts else "With no call at all"
    recognised = round(100 * best.tpr_at_1pct_fpr.value)
    if recognised < 3:
        return (
            f"{means}, an outsider who is shown a training member and someone else picks the "
            f"member {round(100 * best.auc.value)} times in 100, where guessing gives 50."
        )
    return (
        f"{means}, an outsider recognises {recognised} of 100 training members, and wrongly flags "
        "1 of 100 others."
    )


def membership_caveats(membership: Membership) -> list[str]:
    caveats = []
    if membership.sampling.design == "refit":
        tested = "only the explainer" if membership.model_alone is None else "refitted copies"
        caveats.append(f"The holdout differs from the training rows, so the audit tested {tested}.")
    if membership.sampling.design == "matched":
        caveats.append(
            "The holdout differs from the training rows, so members were compared only with "
            f"holdout rows like them. The two overlap by {percent(membership.controls.overlap)}."
        )
    if membership.verdict == "none-found" and membership.access != "query":
        caveats.append(
            "Only this file was tested. An outsider who can ask questions may do far better."
        )
    if membership.own_records is not None:
        caveats.append(
            "A counterfactual is mostly its own query, so this file holds the records of the "
            "people who asked, whatever the verdict."
        )
    return caveats


def explanations_add(membership: Membership) -> str | None:
    alone, added = membership.model_alone, membership.explanations_add
    if alone is None or added is None:
        return None
    effect = "add nothing that can be measured"
    if added.low > 0:
        effect = f"add {added.value:.2f} ({added.low:.2f} to {added.high:.2f})"
    return f"Predictions alone give an AUC of {alone.auc.value:.2f}. The explanations {effect}."


def unequal(breakdown: Breakdown) -> str | None:
    """Who is the most exposed, if the parts clearly differ."""
    if breakdown.p_value is None or breakdown.p_value > _UNEQUAL:
        return None
    least, *_, most = sorted(breakdown.parts, key=lambda part: part.auc.value)
    return f"“{most.label}” is more exposed than “{least.label}”."


def breakdown_title(breakdown: Breakdown) -> str:
    return _BREAKDOWNS.get(breakdown.by) or f"By “{breakdown.column}”"


def not_run(membership: Membership) -> dict[str, list[str]]:
    """The attacks' names under each reason."""
    reasons: dict[str, list[str]] = {}
    for each in membership.not_run:
        reasons.setdefault(each.reason, []).append(each.name)
    return reasons


def _leak_without_headline(membership: Membership) -> str:
    matches = {each.kind: each for each in membership.matches}
    if (match := matches.get(membership.kinds[0])) and match.p_value <= membership.alpha:
        return match_finding(match)
    return "An outsider recognises some training members more often than chance allows."
