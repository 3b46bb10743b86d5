"""`counterleak.audit`: check the arguments, and audit one explainer, release or endpoint."""

import os
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from counterleak.auditor.auditor import Auditor
from counterleak.auditor.endpoint import describe
from counterleak.auditor.options import no_holdout, on_cluster, options_from
from counterleak.auditor.run import CHECKS, checks_from
from counterleak.auditor.splits import MAX_TARGETS
from counterleak.core.errors import InputError
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.pipeline.arguments import (
    ConfigSource,
    Names,
    names_in,
    open_config,
    policies_from,
    warn,
)
from counterleak.pipeline.explainer_source import choose_explainer
from counterleak.pipeline.model_source import open_model
from counterleak.report import Report
from counterleak.serving.client.transport import Transport
from counterleak.tables.table import Data


def audit(
    model: Any,
    X_train: Any,
    X_holdout: Any = None,
    *,
    y_train: Any = None,
    y_holdout: Any = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    explainer: str | os.PathLike[str] | Explainer | Callable[[pd.DataFrame], Any] | None = None,
    released: Any = None,
    queries: Any = None,
    endpoint: str | None = None,
    max_calls: int | None = None,
    policies: Names = (),
    checks: Names = CHECKS,
    extraction_attacks: Names = (),
    attacks: Any = (),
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
    """Find out whether explanations of `model` reveal its training rows or help to copy it.

    Args:
        model: A fitted classifier, pipeline or prediction function, or the path of one. To fit a
            stand-in instead, give "logistic", "mlp", "deep", "forest", "boosting" or "dp-mlp". None
            means "mlp".
        X_train: The rows that the model was trained on: a DataFrame, an array, or the path of a
            CSV, xlsx, Parquet or JSON Lines file.
        X_holdout: Rows that the model never saw. For a stand-in it may be left out, and 40% of
            `X_train` is then held out.
        y_train: The true classes. A stand-in needs them, and they make the attacks stronger.
        y_holdout: The same for the holdout.
        target: The column that holds the true classes, in place of `y_train` and `y_holdout`.
        features: The columns to use. By default, those that the model reads, or else all but
            IDs, dates and free text. `report.run.left_out` lists the others.
        person: The column that says whose each row is. People are then tested, not rows.
        explainer: A spec such as "nice" (the default) or "dice-kdtree:k=3", the path of a saved
            explainer, or an explainer object, of which a copy is fitted if it is not fitted yet.
            Or a function from a frame of queries to a frame of counterfactuals indexed by query,
            or to what DiCE or Alibi returns for them.
        released: Counterfactuals to audit in place of an explainer: a table, or the result of DiCE
            or Alibi, or its JSON file. Nothing is fitted then, and `model` may be None.
        queries: The rows that `released` answers.
        endpoint: The URL of your own running service, to audit in place of a model and explainer.
        max_calls: The most rows to send it. By default, the config's, or else 500,000.
        policies: What the service holds back, such as "round:decimals=2" or "labels-only".
        checks: "membership", "extraction" or both.
        extraction_attacks: Specs of those to run, in place of "adaptive", "kd" and "direct".
        attacks: Membership attacks of your own, as `Attack` objects or "module:attribute".
        group: A column to break the leak down by. It need not be a feature.
        quasi_identifiers: Features that an outsider could know of someone, for the linkage figures.
        list_exposed: Find the most exposed training rows, as `report.exposed_rows`.
        max_targets: The most members to test. A slow explainer needs fewer calls with fewer.
        config: A `Config`, a dict of the same shape, or the path of a TOML file.
        encoding: The code page of any file that is not Unicode, such as "cp1252".
        seed: The same seed and inputs give the same report.
        jobs: How many independent pieces of work run at once. It does not change the report.
        cluster: The address of a Dask scheduler to run them on. Its workers get the training rows.
        trust_pickle: Allow a model file that can run code when it is loaded.
        progress: Called with the name of each long step as it starts.
        notify: Told how many rows an endpoint will be sent, before the first is.

    Raises:
        InputError: If the input cannot be audited. The message names the cause.
    """
    settings, guards = open_config(config, encoding), policies_from(policies)
    options = replace(
        options_from(seed, jobs, max_targets, attacks, extraction_attacks),
        group=group,
        quasi_identifiers=list(dict.fromkeys(names_in(quasi_identifiers))),
        list_exposed=list_exposed,
    )
    checks = checks_from(checks, settings, is_release=released is not None)
    if list_exposed and "membership" not in checks:
        raise InputError("Listing the exposed rows needs the membership check.")
    data = Data(X_train, X_holdout, y_train, y_holdout, target, features, person, encoding)
    if endpoint is not None:
        if guards or any(each is not None for each in (model, explainer, released, cluster)):
            raise InputError(
                "Nothing is fitted to audit an endpoint; leave out the model, explainer, policies, "
                "release and cluster."
            )
    elif max_calls is not None:
        raise InputError("A limit on calls belongs to an endpoint; give that too.")
    if queries is not None and released is None:
        raise InputError("Queries belong to a release; give the released counterfactuals too.")
    source, progress = open_model(model, trust_pickle), progress or (lambda step: None)
    given = {"endpoint": endpoint, "release": released, "model": source.estimator}
    if X_holdout is None and (named := [what for what, each in given.items() if each is not None]):
        raise no_holdout(named[0])

    with on_cluster(options, cluster) as options:
        auditor = partial(Auditor, checks=checks, options=options, progress=progress)
        if endpoint is not None:
            with closing(Transport(endpoint, settings.limiting_calls(max_calls))) as transport:
                told = describe(transport)
                data = replace(data, features=[each.name for each in told.features] or features)
                return auditor(source, data, settings).audit_endpoint(transport, told, notify)
        if released is not None:
            if explainer is not None or guards:
                raise InputError(
                    "Give either an explainer and its policies or a release, not both."
                )
            if model is not None and source.stand_in:
                raise InputError(
                    "Nothing is fitted to audit a release; give the real model or none."
                )
            return auditor(source, data, settings).audit_release(
                released, queries, model is not None
            )
        if callable(explainer) and not isinstance(explainer, type):
            return auditor(source, data, settings).audit(explainer, guards)
        chosen = choose_explainer(
            "nice" if explainer is None else explainer, settings, options.seed
        )
        if X_holdout is None and chosen.saved is not None:
            raise no_holdout("saved explainer")
        source = chosen.model_source(source, is_default=model is None)
        settings = chosen.agreed(settings)
        return auditor(source, data, settings, private=chosen.is_private).audit(chosen, guards)
