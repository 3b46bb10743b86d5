"""`counterleak.compare`: audit several candidates alike, and recommend one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from counterleak.api.arguments import (
    Names,
    checks_from,
    no_holdout,
    on_cluster,
    options_from,
    policies_from,
)
from counterleak.api.bench import Bench
from counterleak.api.data import Data
from counterleak.api.inputs import ConfigSource, open_config, open_model
from counterleak.api.specs import Chosen, choose_explainer
from counterleak.auditor.run import CHECKS
from counterleak.auditor.sampling import MAX_TARGETS
from counterleak.core.errors import InputError
from counterleak.core.jobs import map_jobs
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.privacy.marginals import TooFewRowsError
from counterleak.report.comparison import Candidate, Comparison
from counterleak.serving.policy import Policy
from counterleak.studies.choice import judge

DEFAULT_EXPLAINERS = ("nice", "prototypes", "scfe", "countergan", "private-nice")


def compare(
    model: Any,
    X_train: Any,
    X_holdout: Any = None,
    *,
    y_train: Any = None,
    y_holdout: Any = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    explainers: str | Sequence[str | os.PathLike[str] | Explainer] = (),
    policies: Names = (),
    checks: Names = CHECKS,
    attacks: Any = (),
    extraction_attacks: Names = ("adaptive",),
    max_targets: int = MAX_TARGETS,
    config: ConfigSource = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int = 1,
    cluster: str | None = None,
    trust_pickle: bool = False,
    progress: Progress | None = None,
) -> Comparison:
    """Audit each explainer on the same model, split and targets, and recommend the best.

    The other arguments are those of `audit`.

    Args:
        explainers: Specs, saved explainers or objects. By default, one of each family.
        policies: With these, each explainer is audited twice: alone, and under all of them.
    """
    tell = progress or (lambda step: None)
    settings, guards = open_config(config, encoding), policies_from(policies)
    options = options_from(seed, jobs, max_targets, attacks, extraction_attacks)
    checks = checks_from(checks, settings)
    if "membership" not in checks:
        raise InputError("A comparison needs the membership check: it recommends nothing untested.")
    given = list(
        dict.fromkeys(
            [explainers] if isinstance(explainers, str) else explainers or DEFAULT_EXPLAINERS
        )
    )
    chosen = [choose_explainer(each, settings, options.seed) for each in given]
    for each in chosen:
        settings = each.agreed(settings)
    source = open_model(model, trust_pickle)
    if X_holdout is None and not source.stand_in:
        raise no_holdout("model")
    if X_holdout is None and any(each.saved for each in chosen):
        raise no_holdout("saved explainer")

    data = Data(X_train, X_holdout, y_train, y_holdout, target, features, person, encoding)
    plans = [(each, applied) for each in chosen for applied in dict.fromkeys([(), guards])]
    with on_cluster(options, cluster) as spread:
        private = any(each.is_private for each in chosen)
        bench = Bench(source, data, settings, checks, options, tell, private)
        _ = bench.deployed
        if cluster is None:
            candidates = [_audited(bench, tell, plan) for plan in plans]
        else:
            tell(f"Auditing {len(plans)} candidates on the cluster")
            candidates = map_jobs(partial(_audited, bench.silent(), None), plans, spread.jobs)
    return judge(candidates, settings.limits)


def _audited(
    bench: Bench, tell: Progress | None, plan: tuple[Chosen, tuple[Policy, ...]]
) -> Candidate:
    chosen, policies = plan
    candidate = Candidate(chosen.option, tuple(policy.spec for policy in policies))
    progress = tell and (lambda step: tell(f"{candidate.name}: {step}"))
    try:
        return replace(candidate, report=bench.audit(chosen, policies, progress))
    except TooFewRowsError as error:
        return replace(candidate, objection=str(error))
