"""The parts of a report's first screen that belong to no single check."""

from counterleak.auditor.results import DecisionSummary, Findings, LimitCheck, Quality, Run
from counterleak.report.sections import section_for
from counterleak.report.sections.leak_kinds import DESCRIPTIONS, main_kinds
from counterleak.report.wording import Advice, percent

_UNEQUAL = 0.05
_LIMIT_NAMES = {
    "max_auc": "AUC at most",
    "max_tpr_at_1pct_fpr": "Members recognised at 1% false alarms at most",
    "min_validity": "Validity at least",
    "max_balanced_agreement": "Balanced agreement at most",
}
_SAVE_FIRST = Advice(
    "Ship an explainer that counterleak fit saved, and audit that very file.",
    "Every new fit spends the budget again. A saved one can serve any number of calls.",
)
_SERVE_SIGNED = Advice(
    "Sign this report, and serve this file with --signed-off report.json.",
    "The server then starts only with the model, explainer and rules that were audited. Audit "
    "again when the model is retrained, which spends no privacy budget.",
)


def title(findings: Findings) -> str:
    membership = findings.membership
    if findings.stopped is not None:
        return "This audit was cut short, and cannot tell whether there is a leak"
    if membership is None:
        return "How cheaply this model can be copied" if findings.extraction else "Audit results"
    if membership.source == "both":
        return "This model and its explanations reveal who is in the training data"
    if membership.kinds:
        # The sentence under the title is about the probe if that succeeds, and not about copies.
        is_probed = "inference" in membership.kinds and membership.headline.name.startswith("probe")
        return DESCRIPTIONS["inference" if is_probed else main_kinds(membership)[0]].title
    if membership.verdict == "none-found":
        return "No leak was found"
    return "This audit cannot tell whether there is a leak"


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
        f"{percent(quality.copies_of_training_rows)} of its answers equal a training row, as do "
        f"{percent(quality.copies_by_chance)} of the queries."
    )


def guarantee(findings: Findings, run: Run) -> str | None:
    """Return the guarantee, and for a saved explainer what all fits together have cost."""
    if findings.privacy is None:
        return None
    sentence, ledger = findings.privacy.describe(), run.ledger
    if ledger is not None:
        fits = "the one fit" if ledger.fits == 1 else f"all {ledger.fits} fits"
        return (
            f"{sentence} The ledger's total, for {fits} on such rows, is epsilon "
            f"{ledger.epsilon:.2f} at delta {ledger.delta:g}."
        )
    if run.has_saved_explainer:
        return (
            f"{sentence} No ledger beside the file lists it, so the cost of other fits is unknown."
        )
    return sentence


def way_out(quality: Quality) -> list[str]:
    """Return who is left without an answer, and how many answers last."""
    if quality.validity is None:
        return []
    left = 1 - quality.validity
    sentences = [
        f"{percent(left)} of those who are owed an explanation get no answer."
        if left
        else "Everyone who is owed an explanation gets an answer."
    ]
    if quality.by_group_p_value is not None and quality.by_group_p_value <= _UNEQUAL:
        groups = [each for each in quality.by_group if each.validity is not None]
        worst, *_, best = sorted(groups, key=lambda each: each.validity or 0)
        sentences.append(
            f"That differs by “{quality.group}”: {percent(worst.validity)} of “{worst.label}” get "
            f"one, and {percent(best.validity)} of “{best.label}”."
        )
    if quality.survival is not None:
        sentences.append(
            f"{percent(quality.survival.value)} of the answers still work after the model is "
            "trained again."
        )
    return sentences


def limit_name(check: LimitCheck) -> str:
    if check.name == "copies":
        return "No copies of training data, unless waived"
    calls = "" if check.calls is None else f" at {check.calls:,} calls"
    return f"{_LIMIT_NAMES[check.name]} {check.limit:g}{calls}"


def advise(findings: Findings, run: Run) -> list[Advice]:
    """Return what to do about the findings, most urgent first."""
    if findings.stopped is not None:
        return [
            Advice(
                "Mend the cause and audit again. Do not treat this as a pass.",
                "The audit's key needs a budget for all its calls. --max-calls raises the audit's "
                "own limit, and the config's [endpoint] sets batches, time-outs and the format.",
            )
        ]
    steps = [
        step
        for name, result in findings.checks.items()
        for step in section_for(name).advice(result, findings)
    ]
    if findings.privacy is not None and findings.membership and not findings.exit_status:
        steps.insert(0, _SERVE_SIGNED if run.has_saved_explainer else _SAVE_FIRST)
    if run.stand_in:
        steps.append(
            Advice(
                "Repeat this audit on the real model before you sign off.",
                "Give it with --model, and rows that it never saw with --holdout.",
            )
        )
    return steps
