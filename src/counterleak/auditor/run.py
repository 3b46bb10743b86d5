"""One audit, from its target to its findings."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from counterleak.auditor.extraction.check import budgets_with, check_extraction
from counterleak.auditor.limits import check_limits, exit_status
from counterleak.auditor.membership.check import check_membership
from counterleak.auditor.membership.design import release_of
from counterleak.auditor.options import Options
from counterleak.auditor.quality import describe_release, measure_quality, summarise_decisions
from counterleak.auditor.results import Findings
from counterleak.auditor.splits import HoldoutSplit, split_holdout
from counterleak.auditor.target import AuditTarget, GivenRelease
from counterleak.config import Config, Limits
from counterleak.core.errors import InputError, unknown
from counterleak.core.parallel import map_jobs
from counterleak.core.random import stream
from counterleak.core.schema import Schema
from counterleak.core.service import Answers
from counterleak.core.types import Progress
from counterleak.explainers.batch import is_wanted
from counterleak.pipeline.arguments import Names, names_in
from counterleak.serving.local import LocalService
from counterleak.serving.policies import most_calls

CHECKS = ("membership", "extraction")


def run_audit(
    audit_target: AuditTarget,
    checks: Collection[str],
    limits: Limits,
    options: Options,
    progress: Progress,
    done: dict[str, Any] | None = None,
) -> tuple[Findings, pd.DataFrame | None]:
    """The findings and, if they were asked for, the most exposed rows.

    `done` receives each part as it is finished, for a caller who must report on a broken run.
    """
    schema, done = audit_target.model.schema, {} if done is None else done
    done["decision"] = decision = summarise_decisions(audit_target.model, audit_target.holdout)
    holdout_split = holdout_split_for(audit_target, options)

    progress(
        f"Explaining {len(holdout_split.queries):,} holdout rows with {audit_target.explainer.spec}"
    )
    service, privacy = audit_target.deployed()
    answers = service.explain(holdout_split.queries.rows)
    done["quality"] = quality = measure_quality(
        audit_target, holdout_split.queries.rows, _valid(schema, answers)
    )
    release = release_of(holdout_split.queries, answers)

    def check(name: str) -> None:
        if name == "membership":
            done[name], done["exposed"] = check_membership(
                audit_target, holdout_split, service, release, limits.alpha, options, progress
            )
        else:
            progress("Copying the model, with and without explanations")
            budgets, most = budgets_with(limits.calls), most_calls(audit_target.policies)
            done[name] = check_extraction(
                audit_target.model, service, holdout_split, budgets, most, options
            )

    # A cluster gets the pieces of each check, and not the checks.
    map_jobs(check, list(checks), options.jobs if isinstance(options.jobs, int) else 1)
    membership, extraction = done.get("membership"), done.get("extraction")
    gates = check_limits(limits, quality, membership, extraction)
    status = exit_status(limits, gates, membership)
    findings = Findings(decision, quality, membership, extraction, gates, status, privacy)
    return findings, done.get("exposed")


def holdout_split_for(audit_target: AuditTarget, options: Options) -> HoldoutSplit:
    return split_holdout(audit_target.holdout, options.max_targets, stream(options.seed, "roles"))


def run_release_audit(
    given: GivenRelease, limits: Limits, options: Options, progress: Progress
) -> tuple[Findings, pd.DataFrame | None]:
    data_split, model = given.data_split, given.model
    decision = None if model is None else summarise_decisions(model, data_split.holdout)
    rng = stream(options.seed, "roles")
    holdout_split = split_holdout(data_split.holdout, options.max_targets, rng, explained=False)
    service = None if model is None else LocalService(model, None)
    membership, exposed = check_membership(
        given, holdout_split, service, given.release, limits.alpha, options, progress
    )
    quality = describe_release(data_split.schema, given.release, data_split.train.rows)
    gates = check_limits(limits, quality, membership, None)
    status = exit_status(limits, gates, membership)
    return Findings(decision, quality, membership, None, gates, status), exposed


def _valid(schema: Schema, answers: Answers) -> Answers:
    """An explainer that was fitted elsewhere may have another model or decision rule in mind."""
    before, after = answers.predictions, answers.counterfactual_predictions
    valid = is_wanted(schema, before.classes[answers.answered], after.classes)
    return Answers(before, answers.counterfactuals[valid], after.take(valid))


def checks_from(asked: Names, config: Config, is_release: bool = False) -> tuple[str, ...]:
    names = names_in(asked)
    for name in names or [""]:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
    if is_release:
        if "membership" not in names or config.limits.calls or config.limits.min_validity:
            raise InputError(
                "A release can be checked for membership only, not extraction or validity."
            )
        return ("membership",)
    # A gate that skips one of its limits would pass for the wrong reason.
    limited = {"membership": config.limits.covers_membership, "extraction": config.limits.calls}
    for name in CHECKS:
        if limited[name] and name not in names:
            raise InputError(
                f"The config sets a limit on {name}, so that check cannot be left out."
            )
    return tuple(name for name in CHECKS if name in names)
