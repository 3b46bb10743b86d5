"""One audit, from a subject to its findings."""

from collections.abc import Collection
from typing import Any

import pandas as pd

from counterleak.auditor import gate
from counterleak.auditor.decisions import summarise_decisions
from counterleak.auditor.design import Options, release_of
from counterleak.auditor.extraction import budgets_with, check_extraction
from counterleak.auditor.membership import check_membership
from counterleak.auditor.quality import describe_release, measure_quality
from counterleak.auditor.sampling import Roles, assign_roles
from counterleak.auditor.subject import GivenRelease, Subject
from counterleak.core.jobs import map_jobs
from counterleak.core.randomness import stream
from counterleak.core.results.findings import Findings
from counterleak.core.schema import Schema
from counterleak.core.service import Answers
from counterleak.core.types import Progress
from counterleak.explainers.batch import is_wanted
from counterleak.serving.local import LocalService
from counterleak.serving.policies import most_calls

CHECKS = ("membership", "extraction")


def run_audit(
    subject: Subject,
    checks: Collection[str],
    limits: gate.Limits,
    options: Options,
    progress: Progress,
    done: dict[str, Any] | None = None,
) -> tuple[Findings, pd.DataFrame | None]:
    """The findings and, if they were asked for, the most exposed rows.

    `done` receives each part as it is finished, for a caller who must report on a broken run.
    """
    schema, done = subject.model.schema, {} if done is None else done
    done["decision"] = decision = summarise_decisions(subject.model, subject.holdout)
    roles = roles_for(subject, options)

    progress(f"Explaining {len(roles.queries):,} holdout rows with {subject.explainer.spec}")
    service, privacy = subject.deployed()
    answers = service.explain(roles.queries.rows)
    done["quality"] = quality = measure_quality(
        subject, roles.queries.rows, _valid(schema, answers)
    )
    release = release_of(roles.queries, answers)

    def check(name: str) -> None:
        if name == "membership":
            done[name], done["exposed"] = check_membership(
                subject, roles, service, release, limits.alpha, options, progress
            )
        else:
            progress("Copying the model, with and without explanations")
            budgets, most = budgets_with(limits.calls), most_calls(subject.policies)
            done[name] = check_extraction(subject.model, service, roles, budgets, most, options)

    # A cluster gets the pieces of each check, and not the checks.
    map_jobs(check, list(checks), options.jobs if isinstance(options.jobs, int) else 1)
    membership, extraction = done.get("membership"), done.get("extraction")
    gates = gate.check_limits(limits, quality, membership, extraction)
    status = gate.exit_status(limits, gates, membership)
    findings = Findings(decision, quality, membership, extraction, gates, status, privacy)
    return findings, done.get("exposed")


def roles_for(subject: Subject, options: Options) -> Roles:
    return assign_roles(subject.holdout, options.max_targets, stream(options.seed, "roles"))


def run_release_audit(
    given: GivenRelease, limits: gate.Limits, options: Options, progress: Progress
) -> tuple[Findings, pd.DataFrame | None]:
    population, model = given.population, given.model
    decision = None if model is None else summarise_decisions(model, population.holdout)
    rng = stream(options.seed, "roles")
    roles = assign_roles(population.holdout, options.max_targets, rng, explained=False)
    service = None if model is None else LocalService(model, None)
    membership, exposed = check_membership(
        given, roles, service, given.release, limits.alpha, options, progress
    )
    quality = describe_release(population.schema, given.release, population.train.rows)
    gates = gate.check_limits(limits, quality, membership, None)
    status = gate.exit_status(limits, gates, membership)
    return Findings(decision, quality, membership, None, gates, status), exposed


def _valid(schema: Schema, answers: Answers) -> Answers:
    """An explainer that was fitted elsewhere may have another model or decision rule in mind."""
    before, after = answers.predictions, answers.counterfactual_predictions
    valid = is_wanted(schema, before.classes[answers.answered], after.classes)
    return Answers(before, answers.counterfactuals[valid], after.take(valid))
