"""What to do about the findings."""

from collections.abc import Iterator
from dataclasses import dataclass

from counterleak.auditor.membership.results import Controls, Membership
from counterleak.auditor.results import Findings, Run
from counterleak.report.wording import DESCRIPTIONS, main_kinds


@dataclass(frozen=True)
class Advice:
    action: str
    detail: str


def advise(findings: Findings, run: Run) -> list[Advice]:
    """The most urgent first."""
    if findings.stopped is not None:
        return [
            Advice(
                "Mend the cause and audit again. Do not treat this as a pass.",
                "The audit's key needs a budget for all its calls. --max-calls raises the audit's "
                "own limit, and the config's [endpoint] sets batches, time-outs and the format.",
            )
        ]
    steps = (
        []
        if findings.membership is None
        else list(_on_membership(findings.membership, findings.privacy is not None))
    )
    if findings.extraction is not None and findings.extraction.is_informative:
        steps.append(
            Advice(
                "Limit the calls that one person can make.",
                "Any model can be copied with enough of them. The curves below show how many.",
            )
        )
    if run.stand_in:
        steps.append(
            Advice(
                "Repeat this audit on the real model before you sign off.",
                "Give it with --model, and rows that it never saw with --holdout.",
            )
        )
    return steps


def _on_membership(membership: Membership, is_private: bool) -> Iterator[Advice]:
    controls = membership.controls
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
    if membership.verdict == "none-found" and is_private:
        yield Advice(
            "Ship an explainer that counterleak fit saved, and audit that very file.",
            "Every new fit spends the budget again. A saved one can serve any number of calls.",
        )
    elif membership.verdict == "none-found":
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
