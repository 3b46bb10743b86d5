"""`counterleak.explain`: from tables and a model, in any form, to counterfactuals."""

import os
from collections.abc import Sequence
from typing import Any

from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer, Explanations
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.tables.table import Data


def explain(
    model: Any,
    X_train: Any,
    X_queries: Any,
    *,
    explainer: str | os.PathLike[str] | Explainer | None = None,
    y_train: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
    person: str | None = None,
    per_row: bool = False,
    policies: Names = (),
    config: ConfigSource = None,
    encoding: str | None = None,
    refit: bool = False,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
    notify: Notify = warn,
) -> Explanations:
    """Find what would change the decision of `model` for each of `X_queries`.

    The other arguments are those of `audit`. A stand-in is fitted on all of `X_train`.

    Args:
        X_train: May be None for a saved explainer.
        X_queries: A DataFrame, an array, or the path of a table, whose rows are
            numbered from 1. Columns that are not features, such as an ID, are passed through.
        explainer: A spec, the path of a saved explainer, or an object. A private one, such as the
            default "private-nice", is fitted once, saved in the working folder and then reused.
        per_row: Protect single rows, although an ID repeats and `person` is not given.
        policies: Those on probabilities apply to `outcomes`. A call budget has no effect here.
        refit: Fit a private explainer anew, which spends its budget again.
        notify: Told what became of the columns, where a private explainer is kept and its cost.

    Raises:
        InputError: If the input cannot be used. The message names the cause.
    """
    guards = policies_from(policies)
    data = Data(X_train, None, y_train, None, target, features, person, encoding)
    pipeline = Pipeline(
        model,
        data,
        config,
        explainer or DEFAULT_EXPLAINER,
        seed=seed,
        trust_pickle=trust_pickle,
        progress=progress,
    )
    queries = pipeline.read_queries(X_queries)
    pipeline.fit(guards, notify, refit=refit, per_row=per_row)
    return pipeline.explain(X_queries, queries)
