"""`counterleak.compare`: audit several candidates alike, and recommend one."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from counterleak.auditor.auditor import Auditor
from counterleak.auditor.options import no_holdout, on_cluster, options_from
from counterleak.auditor.run import CHECKS, checks_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError
from counterleak.core.parallel import map_jobs
from counterleak.core.types import Progress
from counterleak.explainers import Explainer
from counterleak.pipeline.arguments import ConfigSource, Names, open_config, policies_from
from counterleak.pipeline.explainer_source import Chosen, choose_explainer
from counterleak.pipeline.model_source import open_model
from counterleak.privacy.marginals import TooFewRowsError
from counterleak.report.choice import judge
from counterleak.report.comparison import Candidate, Comparison
from counterleak.serving.policies.base import Policy
from counterleak.tables.table import Data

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
        auditor = Auditor(source, data, settings, checks, options, tell, private)
        _ = auditor.deployed
        if cluster is None:
            candidates = [_audited(auditor, tell, plan) for plan in plans]
        else:
            tell(f"Auditing {len(plans)} candidates on the cluster")
            candidates = map_jobs(partial(_audited, auditor.silent(), None), plans, spread.jobs)
    return judge(candidates, settings.limits)


def _audited(
    auditor: Auditor, tell: Progress | None, plan: tuple[Chosen, tuple[Policy, ...]]
) -> Candidate:
    chosen, policies = plan
    candidate = Candidate(chosen.option, tuple(policy.spec for policy in policies))
    progress = tell and (lambda step: tell(f"{candidate.name}: {step}"))
    try:
        return replace(candidate, report=auditor.audit(chosen, policies, progress))
    except TooFewRowsError as error:
        return replace(candidate, objection=str(error))
