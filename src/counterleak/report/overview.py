"""The parts of a report's first screen that belong to no single check."""

from counterleak.auditor.results import DecisionSummary, Findings, LimitCheck, Quality, Run
from counterleak.report.sections import section_for
from counterleak.report.sections.leak_kinds import DESCRIPTIONS, main_kinds
from counterleak.report.wording import Advice, percent

_LIMIT_NAMES = {
    "max_auc": "AUC at most",
    "max_tpr_at_1pct_fpr": "Members recognised at 1% false alarms at most",
    "min_validity": "Validity at least",
    "max_balanced_agreement": "Balanced agreement at most",
}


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
    if run.stand_in:
        steps.append(
            Advice(
                "Repeat this audit on the real model before you sign off.",
                "Give it with --model, and rows that it never saw with --holdout.",
            )
        )
    return steps
