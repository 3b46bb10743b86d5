"""Make the owner's running service the subject of an audit."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import pandas as pd
from pydantic import BaseModel, ValidationError

from counterleak.attacks.membership import own_record, probe
from counterleak.auditor.extraction.check import budgets_with, most_extraction_calls
from counterleak.auditor.limits import EXIT_STATUS
from counterleak.auditor.membership.exposure import LEAST_BATCH, MAX_SCORED
from counterleak.auditor.options import Options
from counterleak.auditor.quality import MAX_DECIDED
from counterleak.auditor.results import Findings, Quality, Stopped
from counterleak.auditor.run import holdout_split_for, run_audit
from counterleak.auditor.splits import ROWS_PER_PERSON, populate, tidied
from counterleak.auditor.target import AuditTarget
from counterleak.config import Config, Limits
from counterleak.core.errors import InputError
from counterleak.core.schema import Kind, class_name, matched
from counterleak.core.service import ServiceStopped
from counterleak.core.types import Notify, Progress
from counterleak.models.signature import classes_in, schema_for
from counterleak.pipeline.training import in_order
from counterleak.serving.client.service import CHECKED_AGAIN, RemoteService
from counterleak.serving.client.transport import RejectedError, TooLargeError, Transport
from counterleak.serving.codec import JsonCodec
from counterleak.tables.categories import respell, usual_spellings
from counterleak.tables.column_types import kinds_of
from counterleak.tables.table import Table


class _Feature(BaseModel):
    name: str
    kind: Kind


class Description(BaseModel):
    """KServe says only whether it is ready. `counterleak serve` adds its schema."""

    ready: bool = True
    features: tuple[_Feature, ...] = ()
    classes: tuple[str, ...] = ()
    favourable: str | None = None


def describe(transport: Transport) -> Description:
    """Sends no row."""
    if not transport.settings.is_kserve:
        return Description()
    try:
        found = Description.model_validate(transport.send("", None, 0))
    except ServiceStopped as error:
        raise InputError(f"The service at {transport.address} {error}.") from None
    except (RejectedError, TooLargeError, ValidationError):
        raise InputError(
            f"The service at {transport.address} does not speak KServe V1; "
            "describe its API under [endpoint] in the config."
        ) from None
    if not found.ready:
        raise InputError(f"The service at {transport.address} is not ready.")
    return found


def remote_target(
    transport: Transport, told: Description, tables: Sequence[Table], config: Config, seed: int
) -> AuditTarget:
    """`tables` holds the training table and the holdout."""
    train, rule = tables[0], config.decision
    theirs = {each.name: each.kind for each in told.features}
    tables = [replace(each, rows=matched(each.rows, theirs)) for each in tables]
    # Rows that are sent as lists keep the order of the table, or of `--features`.
    given = list(train.rows.columns)
    columns = list(theirs) or (given if config.endpoint.rows == "lists" else in_order(given))
    tables = tidied(tables, columns, {})
    classes = told.classes or tuple(map(class_name, rule.classes or ()))
    if not classes and train.labels is not None:
        classes = classes_in(train.labels)
    if not classes:
        raise InputError(
            "Give the true classes, or list the classes under [decision] in the config."
        )
    if rule.favourable is None:
        rule = rule.model_copy(update={"favourable": told.favourable})
    kinds = kinds_of(tables[0].rows, theirs | config.kinds, train.what)
    schema = schema_for(tables[0].rows, kinds, classes, rule)
    data_split = populate(schema, tables, seed)
    rows = data_split.train.rows
    codec = JsonCodec(schema, rows, partial(respell, spellings=usual_spellings(rows)))
    service = RemoteService(transport, codec, rule, rows)
    return AuditTarget(service.model, service, data_split, _no_shadow)


def _no_shadow(*arguments: Any) -> NoReturn:
    raise InputError("Nothing is fitted for an endpoint.")


def run_endpoint_audit(
    audit_target: AuditTarget,
    checks: Collection[str],
    limits: Limits,
    options: Options,
    progress: Progress,
    notify: Notify,
) -> tuple[Findings, pd.DataFrame | None]:
    service, done = audit_target.explainer, dict[str, Any]()
    assert isinstance(service, RemoteService)
    transport, planned = service.transport, _most_calls(audit_target, checks, limits, options)
    notify(
        f"This audit will send {transport.address} up to {planned:,} rows, many of them derived "
        f"from training rows. It stops at the limit of {transport.settings.max_calls:,}."
    )
    try:
        result = run_audit(audit_target, checks, limits, options, progress, done)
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
    status = EXIT_STATUS["undecided"]
    return Findings(done.get("decision"), quality, membership, None, (), status, stopped=stopped)


def _most_calls(
    audit_target: AuditTarget, checks: Collection[str], limits: Limits, options: Options
) -> int:
    """Without retries, the user's own attacks, or predictions that an explanation leaves out."""
    holdout_split, features = (
        holdout_split_for(audit_target, options),
        len(audit_target.model.schema.columns),
    )
    calls = min(len(audit_target.holdout), MAX_DECIDED) + len(holdout_split.queries) + CHECKED_AGAIN
    if "membership" in checks:
        rows = (
            2
            * holdout_split.non_members
            * (ROWS_PER_PERSON if audit_target.data_split.by_person else 1)
        )
        reference = len(holdout_split.reference)
        # Each target is also predicted for the strata, for `confidence`, and perhaps for a label.
        calls += 3 * rows + reference + probe.most_calls(rows, reference, features)
        calls += own_record.CALLS_PER_TARGET * rows + options.max_targets
        if options.list_exposed:
            batches = -(-min(len(audit_target.train), MAX_SCORED) // LEAST_BATCH)
            calls += batches * probe.most_calls(LEAST_BATCH + rows // 2, reference, features)
    if "extraction" in checks:
        budgets = budgets_with(limits.calls)
        calls += len(holdout_split.evaluation) + most_extraction_calls(
            budgets, len(options.extraction)
        )
    return calls
