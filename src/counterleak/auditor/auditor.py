"""Run an audit: set up what is to be audited, run the checks on it, and apply the limits."""

import os
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from counterleak.auditor.check import Audit, Check
from counterleak.auditor.checks import CHECKS, EXIT_STATUS, apply_limits
from counterleak.auditor.examples import example_notices
from counterleak.auditor.options import Options, no_holdout
from counterleak.auditor.quality import (
    MAX_DECIDED,
    describe_release,
    measure_quality,
    retrain,
    summarise_decisions,
)
from counterleak.auditor.release import Release
from counterleak.auditor.results import Findings, LedgerTotal, Quality, Run, Stopped
from counterleak.auditor.splits import HoldoutSplit, check_tables, split_holdout, split_tables
from counterleak.auditor.target import AuditTarget
from counterleak.core.errors import InputError, unknown
from counterleak.core.parallel import deterministic, map_threads
from counterleak.core.random import stream
from counterleak.core.service import ServiceStopped
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.model import Model
from counterleak.pipeline import Pipeline, provenance
from counterleak.pipeline.fingerprint import fingerprint_of
from counterleak.pipeline.provenance import Input
from counterleak.pipeline.training import UNREAD
from counterleak.privacy.accounting import total
from counterleak.privacy.ledger import Ledger
from counterleak.serving.client.service import CHECKED_AGAIN, RemoteService
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies.base import Policy


class AuditResult(NamedTuple):
    findings: Findings
    run: Run
    exposed_rows: pd.DataFrame | None


@dataclass(eq=False, repr=False)
class Auditor:
    """The side that holds the training rows and the truth. One can audit several explainers."""

    pipeline: Pipeline
    checks: Sequence[Check]
    options: Options

    def __post_init__(self) -> None:
        if self.pipeline.data.X_holdout is None:
            if not self.pipeline.source.stand_in:
                raise no_holdout("model")
            if any(each.saved for each in self.pipeline.chosen):
                raise no_holdout("saved explainer")
        check_tables(self.pipeline.tables)
        config = self.pipeline.config
        public = {
            name: (*(column.bounds or ()), *(column.categories or ()))
            for name, column in config.columns.items()
        }
        self.options = replace(self.options, limits=config.limits, public=public)

    @cached_property
    def model(self) -> AuditTarget:
        """The split and the model that all explainers are audited on. A stand-in is fitted once."""
        pipeline = self.pipeline
        with deterministic():
            tables = [
                pipeline.training.train,
                *map(pipeline.training.prepared, pipeline.tables[1:]),
            ]
            data = split_tables(pipeline.schema, tables, self.options.seed)
            model = pipeline.fit_model(data.train.numbers)
        return AuditTarget(data, model, learner=pipeline.learner(model))

    @cached_property
    def _retrained(self) -> tuple[Model, ...]:
        """The clones of the model that the survival of every explainer's answers is measured on."""
        assert self.model.learner is not None
        self.pipeline.progress("Training the model again, to see which answers last")
        options = self.options
        return retrain(self.model.learner, self.model.data.train, options.seed, options.jobs)

    def explained_by(
        self, explainer: Explainer | Callable[[pd.DataFrame], Any], policies: tuple[Policy, ...]
    ) -> AuditTarget:
        """Return the model with an explainer or with the user's function, under some policies."""
        if isinstance(explainer, Explainer):
            return replace(self.model, explainer=explainer, policies=policies)
        data = self.model.data
        template, constraints = data.train.rows.iloc[:0], self.pipeline.config.constraints
        function = FunctionExplainer(explainer, data.schema, template, constraints)
        return replace(self.model, explainer=function, policies=policies)

    def announce(self, audited: AuditTarget, notify: Notify) -> None:
        """Tell an endpoint's owner how many rows it will be sent, before the first is."""
        assert isinstance(audited.explainer, RemoteService)
        transport = audited.explainer.transport
        notify(
            f"This audit will send {transport.address} up to {self._most_calls(audited):,} rows, "
            "many of them derived from training rows. "
            f"It stops at the limit of {transport.settings.max_calls:,}."
        )

    def audit(
        self, audited: AuditTarget, inputs: Sequence[Input], progress: Progress
    ) -> AuditResult:
        """Run every check. `inputs` are the files of the explainer or the release."""
        data, explainer, options = audited.data, audited.explainer, self.options
        for name in options.quasi_identifiers:
            if name not in data.schema.columns:
                raise unknown("feature", name, data.schema.columns)
        if isinstance(explainer, FunctionExplainer):
            # A user's function may have a state of its own, so its calls must keep their order.
            options = replace(options, jobs=1)
        run, holdout = self._describe(audited, inputs), self._split(audited)
        results: dict[str, Any] = {}
        found = Findings(None, Quality(RemoteService.spec, 0), results, (), 0)
        try:
            with deterministic():
                if audited.model is not None:
                    found = replace(
                        found, decision=summarise_decisions(audited.model, data.holdout)
                    )
                if explainer is not None:
                    progress(
                        f"Explaining {len(holdout.queries):,} holdout rows with {explainer.spec}"
                    )
                fitted = audited.fitted()
                service, privacy = fitted.deploy()
                if isinstance(fitted.explainer, PrivateExplainer):
                    notes = list(run.notes)
                    fitted.explainer.report_hidden(notes.append)
                    run = replace(run, notes=tuple(notes))
                if (release := audited.release) is None:
                    assert service is not None
                    answers = service.explain(holdout.queries.rows)
                    release = Release.of(holdout.queries, answers)
                    retrained = self._retrained if audited.learner else ()
                    quality = measure_quality(
                        audited, holdout.queries, answers, options.group, retrained
                    )
                    notices = example_notices(fitted, self.pipeline.config)
                    quality = replace(quality, example_notices=notices)
                else:
                    quality = describe_release(data.schema, release, data.train.rows)
                found = replace(found, explanations=quality, privacy=privacy)

                audit = Audit(audited, holdout, service, release, options, progress)
                # A cluster gets the pieces of each check, and not the checks.
                if isinstance(options.jobs, int) and options.jobs > 1:
                    map_threads(
                        lambda c: results.update({c.name: c.run(audit)}), self.checks, options.jobs
                    )
                else:
                    for check in self.checks:
                        results[check.name] = check.run(audit)
                if isinstance(explainer, RemoteService):
                    explainer.check_still_answering()
        except ServiceStopped as error:
            return AuditResult(self._cut_short(audited, found, error), run, None)
        results = {check.name: results[check.name] for check in self.checks}
        limits, status = apply_limits(results, quality, options.limits)
        found = replace(found, checks=results, limits=limits, exit_status=status)
        return AuditResult(found, run, audit.exposed_rows)

    def _split(self, audited: AuditTarget) -> HoldoutSplit:
        rng, is_explained = stream(self.options.seed, "roles"), audited.release is None
        return split_holdout(audited.data.holdout, self.options.max_targets, rng, is_explained)

    def _most_calls(self, audited: AuditTarget) -> int:
        """Count all calls but retries, the user's attacks, and predictions that a reply lacks."""
        holdout = self._split(audited)
        calls = min(len(audited.data.holdout), MAX_DECIDED) + len(holdout.queries) + CHECKED_AGAIN
        return calls + sum(each.most_calls(audited, holdout, self.options) for each in self.checks)

    def _cut_short(self, audited: AuditTarget, found: Findings, error: ServiceStopped) -> Findings:
        """Return the findings of an audit whose endpoint failed, which never pass."""
        assert isinstance(audited.explainer, RemoteService)
        calls, planned = audited.explainer.transport.calls, self._most_calls(audited)
        finished = tuple(check.name for check in self.checks if check.name in found.checks)
        reason = (
            f"The audit was cut short after {calls:,} of up to {planned:,} calls, with "
            f"{' and '.join(finished) or 'no check'} finished: the service {error}."
        )
        if found.membership is not None and found.membership.verdict == "leak":
            reason += " By then it had seen a leak."
        kept = {name: CHECKS[name].cut_short(found.checks[name], reason) for name in finished}
        return replace(
            found,
            checks={name: result for name, result in kept.items() if result is not None},
            exit_status=EXIT_STATUS["undecided"],
            stopped=Stopped(reason, calls, planned, finished),
        )

    def _describe(self, audited: AuditTarget, inputs: Sequence[Input]) -> Run:
        pipeline, data, schema = self.pipeline, audited.data, audited.data.schema
        source, explainer = pipeline.source, audited.explainer
        unused = "not in the release" if audited.model is None else UNREAD
        left_out, notes = pipeline.describe_columns(schema.columns, unused)
        model = None if audited.model is None else source.name
        tables = zip(("train", "holdout"), pipeline.tables, strict=False)
        fingerprints = [
            provenance.of_table(role, each.only(schema.columns)) for role, each in tables
        ]
        chosen = next((each for each in pipeline.chosen if each.explainer is explainer), None)
        return Run(
            model=explainer.transport.address if isinstance(explainer, RemoteService) else model,
            stand_in=audited.learner is not None and source.stand_in is not None,
            target=pipeline.data.target,
            person=pipeline.data.person,
            features=dict(zip(map(str, schema.columns), schema.kinds, strict=True)),
            left_out=left_out,
            notes=notes,
            training_rows=len(data.train),
            holdout_rows=len(data.holdout),
            holdout_given=pipeline.data.X_holdout is not None,
            policies=tuple(each.spec for each in audited.policies),
            checks=tuple(check.name for check in self.checks),
            seed=self.options.seed,
            config=pipeline.config.model_dump(mode="json", exclude_defaults=True),
            inputs=(*source.inputs, *fingerprints, *inputs),
            versions=provenance.versions(),
            date=_today(),
            ledger=_ledger_total(Path(chosen.option), schema.columns)
            if chosen and chosen.inputs
            else None,
            fingerprint=fingerprint_of(pipeline, chosen, audited.policies) if chosen else None,
        )


def _ledger_total(saved: Path, columns: Sequence[Hashable]) -> LedgerTotal | None:
    """Return what the fits on such rows have cost, by the ledger beside a saved explainer."""
    if not (fits := Ledger.read(saved.parent).about(columns)):
        return None
    return LedgerTotal(len(fits), *total([spend for fit in fits for spend in fit.spends]))


def _today() -> str:
    """Return the date in UTC, or the one that a reproducible build sets."""
    seconds = os.environ.get("SOURCE_DATE_EPOCH")
    try:
        now = datetime.fromtimestamp(int(seconds), UTC) if seconds else datetime.now(UTC)
    except (ValueError, OverflowError, OSError):
        raise InputError(
            "SOURCE_DATE_EPOCH must be a whole number of seconds since 1970; correct or unset it."
        ) from None
    return now.date().isoformat()
