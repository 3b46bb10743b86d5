"""An audit of an endpoint: say what it will cost, and never pass one that was cut short."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import pandas as pd

from counterleak.auditor import gate
from counterleak.auditor.decisions import MAX_DECIDED
from counterleak.auditor.design import Options
from counterleak.auditor.exposed import LEAST_BATCH, MAX_SCORED
from counterleak.auditor.extraction import budgets_with, most_extraction_calls
from counterleak.auditor.run import roles_for, run_audit
from counterleak.auditor.sampling import ROWS_PER_PERSON
from counterleak.auditor.subject import Subject
from counterleak.core.results.findings import Findings
from counterleak.core.results.quality import Quality
from counterleak.core.results.stopped import Stopped
from counterleak.core.service import ServiceStopped
from counterleak.core.types import Notify, Progress
from counterleak.membership import own_record, probe
from counterleak.serving.remote.service import CHECKED_AGAIN, RemoteService


def run_endpoint_audit(
    subject: Subject,
    checks: Collection[str],
    limits: gate.Limits,
    options: Options,
    progress: Progress,
    notify: Notify,
) -> tuple[Findings, pd.DataFrame | None]:
    service, done = subject.explainer, dict[str, Any]()
    assert isinstance(service, RemoteService)
    transport, planned = service.transport, _most_calls(subject, checks, limits, options)
    notify(
        f"This audit will send {transport.address} up to {planned:,} rows, many of them derived "
        f"from training rows. It stops at the limit of {transport.settings.max_calls:,}."
    )
    try:
        result = run_audit(subject, checks, limits, options, progress, done)
        service.check_still_answering()
    except ServiceStopped as error:
        finished = tuple(name for name in checks if name in done)
        reason = (
            f"The audit was cut short after {transport.calls:,} of up to {planned:,} calls, with "
            f"{' and '.join(finished) or 'no check'} finished: the service {error}."
        )
        return _cut_short(done, Stopped(reason, transport.calls, planned, finished)), None
    return result


def _cut_short(done: dict[str, Any], stopped: Stopped) -> Findings:
    """Figures are kept, but settle nothing: the service may have been failing for a while."""
    if (membership := done.get("membership")) is not None:
        if membership.verdict == "leak":
            stopped = replace(stopped, reason=f"{stopped.reason} By then it had seen a leak.")
        membership = replace(
            membership,
            verdict="inconclusive",
            source=None,
            kinds=(),
            reason=stopped.reason,
            trusted=False,
        )
    quality = done.get("quality", Quality(RemoteService.spec, 0, None, None, None, None))
    status = gate.EXIT_STATUS["undecided"]
    return Findings(done.get("decision"), quality, membership, None, (), status, stopped=stopped)


def _most_calls(
    subject: Subject, checks: Collection[str], limits: gate.Limits, options: Options
) -> int:
    """Without retries, the user's own attacks, or predictions that an explanation leaves out."""
    roles, features = roles_for(subject, options), len(subject.model.schema.columns)
    calls = min(len(subject.holdout), MAX_DECIDED) + len(roles.queries) + CHECKED_AGAIN
    if "membership" in checks:
        rows = 2 * roles.non_members * (ROWS_PER_PERSON if subject.population.by_person else 1)
        reference = len(roles.reference)
        # Each target is also predicted for the strata, for `confidence`, and perhaps for a label.
        calls += 3 * rows + reference + probe.most_calls(rows, reference, features)
        calls += own_record.CALLS_PER_TARGET * rows + options.max_targets
        if options.list_exposed:
            batches = -(-min(len(subject.train), MAX_SCORED) // LEAST_BATCH)
            calls += batches * probe.most_calls(LEAST_BATCH + rows // 2, reference, features)
    if "extraction" in checks:
        budgets = budgets_with(limits.calls)
        calls += len(roles.evaluation) + most_extraction_calls(budgets, len(options.extraction))
    return calls
