"""`counterleak.compare`: audit several candidates alike, and recommend one."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import product

from numpy.typing import ArrayLike

from counterleak.attacks.membership import Attack
from counterleak.auditor.auditor import Auditor
from counterleak.auditor.checks import checks_from
from counterleak.auditor.options import on_cluster, options_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError
from counterleak.core.parallel import map_jobs
from counterleak.core.types import Progress
from counterleak.pipeline import Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, open_config, policies_from, quiet
from counterleak.pipeline.explainer_source import ExplainerSource
from counterleak.privacy.marginals import TooFewRowsError
from counterleak.report import Report
from counterleak.report.comparison import Candidate, Comparison, judge
from counterleak.serving.policies.base import Policy
from counterleak.tables.table import Data, TableSource

DEFAULT_EXPLAINERS = ("nice", "prototypes", "scfe", "countergan", "private-nice", "recourse")


def compare(
    model: object,
    X_train: TableSource,
    X_holdout: TableSource | None = None,
    *,
    y_train: ArrayLike | None = None,
    y_holdout: ArrayLike | None = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    explainers: str | Sequence[ExplainerSource] = (),
    policies: Names = (),
    checks: Names | None = None,
    attacks: Attack | str | Iterable[Attack | str] = (),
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
    """Audit several explainers on the same model, split and targets, and recommend one.

    Parameters
    ----------
    model : estimator, function, path, str or None
        A fitted classifier, the path of one, or the name of a stand-in to fit, as for `audit`.
    X_train : data frame, array or path
        The rows that the model was trained on.
    X_holdout : data frame, array or path, optional
        Rows that the model never saw. For a stand-in, 40% of `X_train` by default.
    y_train, y_holdout : array-like, optional
        The true classes.
    target : str, optional
        The column that holds the true classes, in place of `y_train` and `y_holdout`.
    features : str or sequence of str, optional
        The columns to use. By default, those that the model reads.
    person : str, optional
        The column that says whose each row is. People are then tested, not rows.
    explainers : str or sequence of str, path or Explainer, optional
        The candidates: specs, saved explainers or objects. By default, one of each family.
    policies : str or sequence of str, optional
        With these, each explainer is audited twice: alone, and under all of them.
    checks : str or sequence of str, optional
        The checks to run, which must include "membership". By default, all.
    attacks : Attack, str or sequence of those, optional
        Membership inference attacks of your own, as objects or as "module:attribute".
    extraction_attacks : str or sequence of str, default="adaptive"
        The specs of the extraction attacks to run.
    max_targets : int, default=1000
        The most members to test.
    config : Config, dict or path, optional
        Column kinds, the decision rule, constraints and limits.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    seed : int, default=0
        The same seed and inputs give the same result. Privacy noise ignores it.
    jobs : int, default=1
        How many independent pieces of each audit run at once.
    cluster : str, optional
        The address of a Dask scheduler, whose workers each audit a candidate.
    trust_pickle : bool, default=False
        Whether to allow a model file that can run code when it is loaded.
    progress : callable, optional
        Called with the name of each long step as it starts.

    Returns
    -------
    Comparison
        Each candidate's report, and the one to ship if any is acceptable.

    Raises
    ------
    InputError
        If the input cannot be audited. The message names the cause.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> import counterleak
    >>> X, y = make_classification(600, 6, random_state=0)
    >>> comparison = counterleak.compare(
    ...     "logistic", X, y_train=y, explainers=["nice", "dice-kdtree"], checks="membership"
    ... )
    >>> [candidate.objection for candidate in comparison.candidates]
    ['Its explanations leak.', 'Its explanations leak.']
    """
    settings, rules = open_config(config, encoding), policies_from(policies)
    options = options_from(seed, jobs, max_targets, attacks, extraction_attacks)
    to_run = checks_from(checks, settings.limits)
    if "membership" not in (check.name for check in to_run):
        raise InputError(
            "A comparison recommends nothing untested, so it needs the membership check; include "
            "that in --checks (checks=)."
        )
    given = [explainers] if isinstance(explainers, str) else explainers or DEFAULT_EXPLAINERS
    pipeline = Pipeline(
        model,
        Data(X_train, X_holdout, y_train, y_holdout, target, features, person, encoding),
        settings,
        candidates=list(dict.fromkeys(given)),
        auditing=True,
        seed=options.seed,
        trust_pickle=trust_pickle,
        progress=progress,
    )
    plans = list(product(range(len(pipeline.chosen)), dict.fromkeys([(), rules])))
    with on_cluster(options, cluster) as spread:
        auditor, tell = Auditor(pipeline, to_run, options), pipeline.progress
        _ = auditor.model
        if cluster is not None:
            tell(f"Auditing {len(plans)} candidates on the cluster")
            # A progress display cannot be sent to another machine.
            pipeline.progress = tell = quiet
        workers = 1 if cluster is None else spread.jobs
        candidates = map_jobs(partial(_audited, auditor, tell), plans, workers)
    return judge(candidates, pipeline.config.limits)


def _audited(auditor: Auditor, tell: Progress, plan: tuple[int, tuple[Policy, ...]]) -> Candidate:
    # By position, since a cluster's worker has its own copy of the pipeline and its explainers.
    chosen, policies = auditor.pipeline.chosen[plan[0]], plan[1]
    candidate = Candidate(chosen.option, tuple(policy.spec for policy in policies))
    audited = auditor.explained_by(chosen.explainer, policies)
    try:
        result = auditor.audit(
            audited, chosen.inputs, lambda step: tell(f"{candidate.name}: {step}")
        )
    except TooFewRowsError as error:
        return replace(candidate, objection=str(error))
    return replace(candidate, report=Report(*result))
