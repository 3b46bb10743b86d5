"""One audit, from a subject to its findings."""

from collections.abc import Collection

from counterleak.auditor import gate, quality
from counterleak.auditor.decisions import summarise_decisions
from counterleak.auditor.extraction import BUDGETS, check_extraction
from counterleak.auditor.membership import check_membership
from counterleak.auditor.sampling import assign_roles
from counterleak.auditor.subject import Subject
from counterleak.core.outsider import Outsider
from counterleak.core.randomness import stream
from counterleak.core.results.findings import Findings
from counterleak.core.types import Progress

CHECKS = ("membership", "extraction")


def run_audit(
    subject: Subject, checks: Collection[str], limits: gate.Limits, seed: int, progress: Progress
) -> Findings:
    decision = summarise_decisions(subject)
    roles = assign_roles(subject.holdout, stream(seed, "roles"))

    progress(f"Explaining {len(roles.queries):,} holdout rows with {subject.explainer.spec}")
    service = subject.service(subject.train)
    answers = service.explain(roles.queries.rows)
    explanations = quality.measure_quality(subject, roles.queries.rows, answers)
    released = answers.counterfactuals.reset_index(drop=True)
    outsider = Outsider(subject.model.schema, service, roles.reference, released)

    membership = extraction = None
    if "membership" in checks:
        membership = check_membership(subject, roles, outsider, limits.alpha, seed, progress)
    if "extraction" in checks:
        progress("Copying the model, with and without explanations")
        budgets = sorted({*BUDGETS, limits.calls or BUDGETS[0]})
        extraction = check_extraction(outsider, roles.evaluation.rows, budgets, seed)

    gates = gate.check_limits(limits, explanations, membership, extraction)
    status = gate.exit_status(limits, gates, membership)
    return Findings(decision, explanations, membership, extraction, gates, status)
