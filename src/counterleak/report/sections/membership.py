"""The membership check in plain words, with what to do about its result."""

import math
from collections.abc import Iterator

from counterleak.auditor.membership.results import AttackResult, Breakdown, Controls, Membership
from counterleak.auditor.results import Findings
from counterleak.report.sections.leak_kinds import (
    DESCRIPTIONS,
    kinds_found,
    main_kinds,
    match_finding,
)
from counterleak.report.wording import Advice, counted, percent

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
_MAIN_ATTACKS = 4
_UNEQUAL = 0.05


def summary(membership: Membership) -> list[str]:
    """Return the finding, the kinds of leak, the best attack, and what limits their meaning."""
    best = membership.headline
    auc = f"{best.auc.value:.2f} ({best.auc.low:.2f} to {best.auc.high:.2f})"
    kinds = filter(None, [kinds_found(membership)])
    return [
        _finding(membership),
        *kinds,
        f"Best attack: {best.name}, AUC {auc}.",
        *_caveats(membership),
    ]


def _finding(membership: Membership) -> str:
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
        means = (
            f"From {counted(membership.growth[-1].released, 'explanation')} given to other people"
        )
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


def _caveats(membership: Membership) -> list[str]:
    caveats = []
    if membership.sampling.design == "refit":
        tested = "only the explainer" if membership.model_alone is None else "refitted clones"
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


def main_attacks(membership: Membership) -> list[AttackResult]:
    """Return the headline attack, the best with each access, and the best on the model alone."""
    best = [membership.headline, *reversed(membership.by_access.values()), membership.model_alone]
    by_auc = sorted(membership.attacks, key=lambda attack: -attack.auc.value)
    names = dict.fromkeys([*(each.name for each in best if each), *(each.name for each in by_auc)])
    attacks = {attack.name: attack for attack in membership.attacks}
    return [attacks[name] for name in names if name in attacks][:_MAIN_ATTACKS]


def why_headline(membership: Membership) -> str | None:
    """Return why the headline's AUC is not the table's highest, or None if it is."""
    best = membership.headline
    top = max(membership.attacks, key=lambda attack: attack.auc.value, default=None)
    if top is None or (top.name == best.name and abs(top.auc.value - best.auc.value) < 0.005):
        return None
    return (
        f"The highest AUC here is {top.auc.value:.2f}, of {top.name}, and the headline has "
        f"{best.auc.value:.2f}, of {best.name}. The headline also weighs the members recognised at "
        "1%, and scores each target by the attack that did best on the others, because the best of "
        "many attacks is partly lucky."
    )


def explanations_add(membership: Membership) -> str | None:
    alone, added = membership.model_alone, membership.explanations_add
    if alone is None or added is None:
        return None
    effect = "add nothing that can be measured"
    if added.low > 0:
        effect = f"add {added.value:.2f} ({added.low:.2f} to {added.high:.2f})"
    return f"Predictions alone give an AUC of {alone.auc.value:.2f}. The explanations {effect}."


def unequal(breakdown: Breakdown) -> str | None:
    """Return who is the most exposed, if the parts clearly differ."""
    if breakdown.p_value is None or breakdown.p_value > _UNEQUAL:
        return None
    least, *_, most = sorted(breakdown.parts, key=lambda part: part.auc.value)
    return f"“{most.label}” is more exposed than “{least.label}”."


def breakdown_title(breakdown: Breakdown) -> str:
    return _BREAKDOWNS.get(breakdown.by) or f"By “{breakdown.column}”"


def not_run(membership: Membership) -> dict[str, list[str]]:
    """Return the attacks' names under each reason."""
    reasons: dict[str, list[str]] = {}
    for each in membership.not_run:
        reasons.setdefault(each.reason, []).append(each.name)
    return reasons


def _leak_without_headline(membership: Membership) -> str:
    matches = {each.kind: each for each in membership.matches}
    if (match := matches.get(main_kinds(membership)[0])) and match.p_value <= membership.alpha:
        return match_finding(match)
    return "An outsider recognises some training members more often than chance allows."


def advice(membership: Membership, findings: Findings) -> Iterator[Advice]:
    """Yield what to do, most urgent first."""
    controls, is_private = membership.controls, findings.privacy is not None
    for kind in main_kinds(membership):
        if kind == "model" or not is_private:
            yield Advice(DESCRIPTIONS[kind].action, DESCRIPTIONS[kind].detail)
    if membership.source == "explanations" and is_private:
        yield Advice(
            "Check the model for overfitting, and epsilon for being too large.",
            "The guarantee limits what the explainer adds. Explanations also show the model's "
            "boundary, which may itself follow single training rows.",
        )
    if membership.verdict == "inconclusive" and (unsound := _on_release(membership)):
        yield unsound
    elif membership.verdict == "inconclusive" and not controls.rows_alike:
        yield _on_drift(controls)
    elif membership.verdict == "inconclusive" and not membership.copies.released:
        yield Advice(
            "Check the decision rule.",
            "A model that gives everyone the same decision has no counterfactuals. A threshold in "
            "the config may be what is missing.",
        )
    elif membership.verdict == "inconclusive" and membership.suspected:
        yield Advice(
            "Audit again with more holdout rows or explanations, and do not treat this as a pass.",
            f"First check the explainer for {DESCRIPTIONS[membership.suspected[0]].name}.",
        )
    elif membership.verdict == "inconclusive" and controls.planted and not controls.planted.passed:
        yield Advice(
            "Audit again with more explanations, and do not treat this as a pass.",
            "The more rows of a table are alike, the more explanations it takes to see copies.",
        )
    elif membership.verdict == "inconclusive":
        yield Advice(
            "Audit again with more rows, and do not treat this as a pass.",
            "The audit is at full strength from 2,000 training and 2,000 holdout rows.",
        )
    if membership.verdict != "leak" and membership.access != "query":
        yield Advice(
            "Audit the explainer itself before you let people query it.",
            "One that looks harmless in a file can give members away to a chosen question.",
        )
    if membership.verdict == "none-found" and not is_private:
        yield Advice(
            "Audit again whenever the data, the model or the explainer changes.",
            "A stronger attack than these may exist. Only differential privacy is a guarantee.",
        )
    # The verdict stands without it, so this comes last.
    if membership.verdict != "inconclusive" and not controls.rows_alike:
        yield _on_drift(controls)


def _on_drift(controls: Controls) -> Advice:
    columns = ", ".join(f"“{name}”" for name in controls.differing_columns)
    return Advice(
        "Audit again with a holdout drawn at random from the same rows as training.",
        "This one differs from the training rows"
        + (f", most clearly in {columns}." if columns else "."),
    )


def _on_release(membership: Membership) -> Advice | None:
    controls, records = membership.controls, membership.own_records
    if records is not None and records.are_members:
        return Advice(
            "Treat this file as training data, and audit explanations of other rows.",
            "Each counterfactual repeats most of a training row: its own query.",
        )
    copied = controls.holdout_copies is not None and not controls.holdout_copies.passed
    if copied or (controls.rows_alike and not controls.direction.passed):
        if membership.access == "released":
            return Advice(
                "Audit again with the queries behind this file, or with another holdout.",
                "Given the queries, the audit can tell a person's own record from a copied one.",
            )
        return Advice(
            "Audit again with a holdout that the explainer has never seen.",
            "If it draws on these holdout rows, it may be revealing those people instead.",
        )
    if controls.recoded_columns:
        return Advice(
            "Give the explanations in the units and categories of the training table.",
            "Undo any scaling or encoding that the tool applied.",
        )
    return None
