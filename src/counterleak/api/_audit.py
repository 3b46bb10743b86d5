"""`counterleak.audit`: check the arguments, and audit one explainer, release or endpoint."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from dataclasses import replace
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from counterleak.attacks.membership import Attack
from counterleak.auditor.auditor import Auditor
from counterleak.auditor.checks import checks_from
from counterleak.auditor.endpoint import describe, remote_target
from counterleak.auditor.given_release import load_release, release_target
from counterleak.auditor.options import no_holdout, on_cluster, options_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError
from counterleak.core.types import Notify, Progress
from counterleak.pipeline import Pipeline, provenance
from counterleak.pipeline.arguments import (
    ConfigSource,
    Names,
    names_in,
    open_config,
    policies_from,
    warn,
)
from counterleak.pipeline.explainer_source import ExplainerSource
from counterleak.report import Report
from counterleak.serving.client.transport import Transport
from counterleak.tables.table import Data, TableSource


def audit(
    model: object,
    X_train: TableSource,
    X_holdout: TableSource | None = None,
    *,
    y_train: ArrayLike | None = None,
    y_holdout: ArrayLike | None = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    explainer: ExplainerSource | Callable[[pd.DataFrame], Any] | None = None,
    released: object = None,
    queries: TableSource | None = None,
    endpoint: str | None = None,
    max_calls: int | None = None,
    policies: Names = (),
    checks: Names | None = None,
    extraction_attacks: Names = (),
    attacks: Attack | str | Iterable[Attack | str] = (),
    group: str | None = None,
    quasi_identifiers: Names = (),
    list_exposed: bool = False,
    max_targets: int = MAX_TARGETS,
    config: ConfigSource = None,
    encoding: str | None = None,
    seed: int = 0,
    jobs: int = 1,
    cluster: str | None = None,
    trust_pickle: bool = False,
    progress: Progress | None = None,
    notify: Notify = warn,
) -> Report:
    """Find out whether explanations reveal the training data, or help to extract the model.

    The audit attacks one of three things: a model with an explainer, a release of counterfactuals
    that another tool made, or a running endpoint.

    Parameters
    ----------
    model : estimator, function, path, str or None
        A fitted classifier, pipeline or prediction function, or the path of one. To fit a stand-in
        instead, give "logistic", "mlp", "deep", "forest", "boosting" or "dp-mlp". None means "mlp",
        or no model for a release or an endpoint.
    X_train : data frame, array or path
        The rows that the model was trained on. A file may be CSV, xlsx, Parquet or JSON Lines.
    X_holdout : data frame, array or path, optional
        Rows that the model never saw. For a stand-in it may be left out, and 40% of `X_train` is
        then held out.
    y_train, y_holdout : array-like, optional
        The true classes. A stand-in needs them, and they make the attacks stronger.
    target : str, optional
        The column that holds the true classes, in place of `y_train` and `y_holdout`.
    features : str or sequence of str, optional
        The columns to use. By default, those that the model reads, or else all but IDs, names,
        dates and free text. `report.run.left_out` lists the others.
    person : str, optional
        The column that says whose each row is. People are then tested, not rows.
    explainer : str, path, Explainer or function, default="nice"
        A spec such as "dice-kdtree:k=3", the path of a saved explainer, or an explainer object, of
        which a clone is fitted unless it is fitted already. Or a function from a frame of queries
        to a frame of counterfactuals indexed by query, or to what DiCE or Alibi returns for them.
    released : data frame, array, path or the result of DiCE or Alibi, optional
        Counterfactuals to audit in place of an explainer. Nothing is fitted then.
    queries : data frame, array or path, optional
        The rows that `released` answers.
    endpoint : str, optional
        The URL of your own running service, to audit in place of a model and an explainer.
    max_calls : int, optional
        The most rows to send to `endpoint`. By default, the config's, or else 500,000.
    policies : str or sequence of str, optional
        What the service holds back, such as "round:decimals=2" or "labels-only".
    checks : str or sequence of str, optional
        The checks to run, from "membership" and "extraction". By default, all that can be.
    extraction_attacks : str or sequence of str, optional
        The specs of the extraction attacks to run, in place of "adaptive", "kd" and "direct".
    attacks : Attack, str or sequence of those, optional
        Membership inference attacks of your own, as objects or as "module:attribute".
    group : str, optional
        A column to break the leak down by. It need not be a feature.
    quasi_identifiers : str or sequence of str, optional
        Features that an outsider could know of someone, for the linkage figures.
    list_exposed : bool, default=False
        Whether to find the most exposed training rows, as `report.exposed_rows`.
    max_targets : int, default=1000
        The most members to test. A slow explainer needs fewer calls with fewer.
    config : Config, dict or path, optional
        Column kinds, the decision rule, constraints and limits. A file is TOML.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    seed : int, default=0
        The same seed and inputs give the same report. Privacy noise ignores it.
    jobs : int, default=1
        How many independent pieces of work run at once. It does not change the report.
    cluster : str, optional
        The address of a Dask scheduler to run them on. Its workers get the training rows.
    trust_pickle : bool, default=False
        Whether to allow a model file that can run code when it is loaded.
    progress : callable, optional
        Called with the name of each long step as it starts.
    notify : callable, optional
        Told how many rows an endpoint will be sent, before the first is. By default it logs that.

    Returns
    -------
    Report
        The verdict and all figures. It holds no training row.

    Raises
    ------
    InputError
        If the input cannot be audited. The message names the cause.

    Examples
    --------
    NICE copies values from training rows, and the audit sees that:

    >>> from sklearn.datasets import make_classification
    >>> import counterleak
    >>> X, y = make_classification(600, 6, random_state=0)
    >>> report = counterleak.audit("logistic", X, y_train=y, checks="membership")
    >>> report.verdict, report.exit_status
    ('leak', 3)
    """
    settings, rules = open_config(config, encoding), policies_from(policies)
    options = replace(
        options_from(seed, jobs, max_targets, attacks, extraction_attacks),
        group=group,
        quasi_identifiers=list(dict.fromkeys(names_in(quasi_identifiers))),
        list_exposed=list_exposed,
    )
    to_run = checks_from(checks, settings.limits, is_release=released is not None)
    if list_exposed and "membership" not in (check.name for check in to_run):
        raise InputError("--exposed-rows (list_exposed=) needs the membership check.")
    _check_combination(
        model=model,
        explainer=explainer,
        policies=rules or None,
        released=released,
        queries=queries,
        endpoint=endpoint,
        max_calls=max_calls,
        cluster=cluster,
    )
    function = explainer if callable(explainer) and not isinstance(explainer, type) else None
    spec: Any = "nice" if explainer is None else explainer
    spec = spec if function is None and released is None and endpoint is None else None
    if X_holdout is None and (endpoint is not None or released is not None):
        raise no_holdout("release" if endpoint is None else "endpoint")

    with ExitStack() as stack:
        options = stack.enter_context(on_cluster(options, cluster))
        if endpoint is not None:
            transport = Transport(endpoint, settings.limiting_calls(max_calls))
            told = describe(stack.enter_context(closing(transport)))
            features = [each.name for each in told.features] or features
        data = Data(
            X_train, X_holdout, y_train, y_holdout, target, features, person, encoding, group
        )
        pipeline = Pipeline(
            model,
            data,
            settings,
            spec,
            auditing=True,
            seed=options.seed,
            trust_pickle=trust_pickle,
            progress=progress,
        )
        if released is not None and model is not None and pipeline.source.stand_in:
            raise InputError("Nothing is fitted to audit a release; give the real model or none.")
        auditor, inputs = Auditor(pipeline, to_run, options), []
        if endpoint is not None:
            audited = remote_target(pipeline, transport, told)
            auditor.announce(audited, notify)
        elif released is not None:
            rows, asked = load_release(pipeline, released, queries)
            audited = release_target(pipeline, rows, asked, has_model=model is not None)
            tables = {"released": rows} | ({} if asked is None else {"queries": asked})
            columns = audited.data.schema.columns
            inputs = [
                provenance.of_table(role, each.only(columns)) for role, each in tables.items()
            ]
        elif function is not None:
            audited = auditor.explained_by(function, rules)
        else:
            audited = auditor.explained_by(pipeline.chosen[0].explainer, rules)
            inputs = list(pipeline.chosen[0].inputs)
        return Report(*auditor.audit(audited, inputs, pipeline.progress))


def _check_combination(**arguments: object) -> None:
    """Refuse arguments that cannot go together."""
    given = {name for name, value in arguments.items() if value is not None}
    if "endpoint" in given and given & {"model", "explainer", "policies", "released", "cluster"}:
        raise InputError(
            "Nothing is fitted to audit an endpoint; leave out the model, explainer, policies, "
            "release and cluster."
        )
    if "max_calls" in given and "endpoint" not in given:
        raise InputError("--max-calls (max_calls=) applies only with --endpoint (endpoint=).")
    if "queries" in given and "released" not in given:
        raise InputError("--queries (queries=) applies only with --released (released=).")
    if "released" in given and given & {"explainer", "policies"}:
        raise InputError(
            "Give either --released (released=) or an explainer and its policies, not both."
        )
