"""The findings in plain words. The terminal and the page both use these sentences."""

import math

from counterleak.core.results.exposure import Breakdown
from counterleak.core.results.extraction import Cost, CurvePoint, Extraction, Knowledge
from counterleak.core.results.figures import Estimate
from counterleak.core.results.findings import DecisionSummary, Findings, LimitCheck, Run
from counterleak.core.results.membership import Membership
from counterleak.core.results.privacy import Privacy
from counterleak.core.results.quality import Quality

_LEAK_TITLES = {
    "explanations": "These explanations reveal who is in the training data",
    "model": "This model reveals who is in its training data",
    "both": "This model and its explanations reveal who is in the training data",
}
_LIMIT_NAMES = {
    "max_auc": "AUC at most",
    "max_tpr_at_1pct_fpr": "Members recognised at 1% false alarms at most",
    "min_validity": "Validity at least",
    "max_balanced_agreement": "Balanced agreement at most",
}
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
# The budget that the sentence on extraction quotes.
_QUOTED_CALLS = 100
_GOAL = 0.9
# A smaller saving than this is within what repeats differ by.
_CLEAR_SAVING = 0.8


def percent(share: float | None) -> str:
    """Never rounds to 0% or 100% what is not."""
    if share is None:
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    near_an_end = 0 < min(share, 1 - share) < 0.095 and share != round(share, 2)
    return f"{share:.1%}" if near_an_end else f"{share:.0%}"


def interval(estimate: Estimate) -> str:
    return f"{estimate.low:.2f}–{estimate.high:.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def title(findings: Findings) -> str:
    membership = findings.membership
    if membership is None:
        return "How cheaply this model can be copied"
    if membership.source is not None:
        return _LEAK_TITLES[membership.source]
    if membership.verdict == "none-found":
        return "No leak was found"
    return "This audit cannot tell whether there is a leak"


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
    copies = membership.copies
    if copies.p_value > membership.alpha:
        return "An outsider recognises some training members more often than chance allows."
    if copies.exact:
        return (
            f"{copies.exact:,} of {counted(copies.released, 'explanation')} equal a training row. "
            f"They copy {copies.training_rows:,.0f} different ones, more than chance allows."
        )
    return (
        "The explanations stay close to training rows: of the rows nearest to them, "
        f"{percent(copies.nearest_share)} are training rows where chance gives "
        f"{percent(copies.nearest_share_by_chance)}."
    )


def extraction_finding(extraction: Extraction, outsider: Knowledge = "schema") -> str:
    if extraction.balanced_floor == 1:
        return "The model gives every holdout row the same decision, so there is nothing to copy."
    quoted = [p for p in extraction.best if (p.outsider, p.calls) == (outsider, _QUOTED_CALLS)]
    if not extraction.is_informative or len(quoted) < 2:
        return (
            f"The model turned away {percent(extraction.refused)} of the outsider's queries, so "
            "this audit cannot say how cheaply it can be copied."
        )
    alone, helped = (percent(point.balanced_agreement.value) for point in quoted)
    has = "no real data" if outsider == "schema" else counted(extraction.outsider_rows, "real row")
    cost = next(
        c for c in extraction.costs if (c.outsider, c.balanced_agreement) == (outsider, _GOAL)
    )
    return (
        f"For an outsider with {has}, {_saving(extraction, cost)}. At {_QUOTED_CALLS} calls its "
        f"copy reaches {helped} with explanations and {alone} without, where a constant guess gets "
        f"{percent(extraction.balanced_floor)}."
    )


def _saving(extraction: Extraction, cost: Cost) -> str:
    goal = f"{percent(cost.balanced_agreement)} balanced agreement"
    helped, alone = cost.with_explanations, cost.without_explanations
    most = max(point.calls for point in extraction.best)
    if helped is None and alone is None:
        return f"{goal} was not reached in {most:,} calls, with explanations or without"
    ours, theirs = (calls_needed(extraction, each) for each in (helped, alone))
    if alone is None:
        return (
            f"{goal} takes {ours} calls with explanations, and was not reached in {most:,} without"
        )
    if ours == theirs:
        return f"{goal} takes {ours} calls, with explanations or without"
    if helped is not None and helped < _CLEAR_SAVING * alone:
        return f"explanations cut the calls needed to reach {goal} from {theirs} to {ours}"
    return f"{goal} takes {theirs} calls without explanations, and they hardly lower that"


def calls_needed(extraction: Extraction, calls: int | None) -> str:
    if calls is None:
        return "not reached"
    fewest = min(point.calls for point in extraction.best)
    return f"{fewest:,} or fewer" if calls <= fewest else f"about {calls:,}"


def counterpart(extraction: Extraction, point: CurvePoint) -> CurvePoint | None:
    """The same attack at the same number of calls, without explanations."""
    wanted = (point.attack, point.outsider, point.calls, False)
    found = (
        p for p in extraction.curves if (p.attack, p.outsider, p.calls, p.explanations) == wanted
    )
    return next(found, None)


def copy_at_quoted_calls(findings: Findings) -> Estimate | None:
    """The best copy that an outsider with no real data makes from that many explanations."""
    points = (
        findings.extraction.best
        if findings.extraction and findings.extraction.is_informative
        else ()
    )
    wanted = ("schema", True, _QUOTED_CALLS)
    return next(
        (p.balanced_agreement for p in points if (p.outsider, p.explanations, p.calls) == wanted),
        None,
    )


def guarantee(privacy: Privacy) -> str:
    terms = f"epsilon {privacy.epsilon:.2f} and delta {privacy.delta:g} for one {privacy.unit}"
    if privacy.covers == "explanations":
        return (
            f"The explanations are differentially private at {terms}, for any number of calls. "
            "The model is not covered."
        )
    return f"Model and explanations are differentially private at {terms}, for any number of calls."


def decision_rule(decision: DecisionSummary) -> str:
    if decision.rejected is not None:
        return (
            f"The decision audited is {decision.rule}. It rejects {percent(decision.rejected)} of "
            f"people (any outcome but “{decision.favourable}”), and only they get an explanation."
        )
    shares = sorted(decision.shares.items(), key=lambda pair: -pair[1])
    parts = [f"“{name}” for {percent(share)}" for name, share in shares[:3]]
    rest = " of people" + (", and other classes for the rest" if shares[3:] else "")
    return (
        f"The decision audited is {decision.rule}: {', '.join(parts)}{rest}. No class is set as "
        "favourable, so every decision is explained."
    )


def model_note(run: Run) -> str | None:
    if not run.stand_in:
        return None
    return f"No model was given, so this audit fitted a stand-in ({run.model}). Yours may differ."


def quality_summary(quality: Quality) -> str:
    if quality.validity is None and quality.copies_of_training_rows is not None:
        return (
            f"{percent(quality.copies_of_training_rows)} of the released rows equal a training row."
        )
    if quality.changed_features is None:
        return f"{quality.explainer} explained none of {quality.queries:,} queries."
    return (
        f"{quality.explainer} explained {percent(quality.validity)} of {quality.queries:,} "
        f"queries, changing {quality.changed_features:.1f} features on average; "
        f"{percent(quality.copies_of_training_rows)} of its answers equal a training row."
    )


def limit_name(check: LimitCheck) -> str:
    calls = "" if check.calls is None else f" at {check.calls:,} calls"
    return f"{_LIMIT_NAMES[check.name]} {check.limit:g}{calls}"
