"""One audit, from a subject to its findings."""

import warnings
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import Any

import pandas as pd
from threadpoolctl import threadpool_limits

from counterleak.auditor import gate
from counterleak.auditor.decisions import summarise_decisions
from counterleak.auditor.design import Options, release_of
from counterleak.auditor.extraction import BUDGETS, check_extraction
from counterleak.auditor.membership import check_membership
from counterleak.auditor.quality import measure_quality
from counterleak.auditor.release import describe
from counterleak.auditor.sampling import assign_roles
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


@contextmanager
def steady() -> Iterator[None]:
    """Settings under which any number of jobs gives the same result.

    Work is spread over threads at a higher level than BLAS, whose sums would otherwise depend on
    its share of the cores. Warning filters are global, so jobs must not restore each other's.
    """
    with threadpool_limits(1, "blas"), warnings.catch_warnings():
        yield


def run_audit(
    subject: Subject,
    checks: Collection[str],
    limits: gate.Limits,
    options: Options,
    progress: Progress,
) -> tuple[Findings, pd.DataFrame | None]:
    """The findings and, if they were asked for, the most exposed rows."""
    schema = subject.model.schema
    decision = summarise_decisions(subject.model, subject.holdout)
    roles = assign_roles(subject.holdout, options.max_targets, stream(options.seed, "roles"))

    progress(f"Explaining {len(roles.queries):,} holdout rows with {subject.explainer.spec}")
    service, privacy = subject.deployed()
    answers = service.explain(roles.queries.rows)
    quality = measure_quality(subject, roles.queries.rows, _valid(schema, answers))
    release = release_of(roles.queries, answers)

    def extract() -> Any:
        progress("Copying the model, with and without explanations")
        budgets = sorted({*BUDGETS, limits.calls or BUDGETS[0]})
        return check_extraction(
            subject.model, service, roles, budgets, most_calls(subject.policies), options
        )

    work: dict[str, Callable[[], Any]] = {
        "membership": lambda: check_membership(
            subject, roles, service, release, limits.alpha, options, progress
        ),
        "extraction": extract,
    }
    done = dict(
        zip(checks, map_jobs(lambda name: work[name](), list(checks), options.jobs), strict=True)
    )
    membership, exposed = done.get("membership", (None, None))
    extraction = done.get("extraction")
    gates = gate.check_limits(limits, quality, membership, extraction)
    status = gate.exit_status(limits, gates, membership)
    return Findings(decision, quality, membership, extraction, gates, status, privacy), exposed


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
    quality = describe(population.schema, given.release, population.train.rows)
    gates = gate.check_limits(limits, quality, membership, None)
    status = gate.exit_status(limits, gates, membership)
    return Findings(decision, quality, membership, None, gates, status), exposed


def _valid(schema: Schema, answers: Answers) -> Answers:
    """An explainer that was fitted elsewhere may have another model or decision rule in mind."""
    before, after = answers.predictions, answers.counterfactual_predictions
    valid = is_wanted(schema, before.classes[answers.answered], after.classes)
    return Answers(before, answers.counterfactuals[valid], after.take(valid))
