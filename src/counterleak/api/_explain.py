"""The function `counterleak.explain`, which answers a table of queries."""

from dataclasses import replace

from numpy.typing import ArrayLike

from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explanations
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, policies_from, warn
from counterleak.pipeline.explainer_source import ExplainerSource
from counterleak.tables.table import Data, TableSource


def explain(
    model: object,
    X_train: TableSource | None,
    X_queries: TableSource,
    *,
    explainer: ExplainerSource | None = None,
    y_train: ArrayLike | None = None,
    target: str | None = None,
    features: Names | None = None,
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
    """Find what would change the decision of `model` for each query.

    Parameters
    ----------
    model : estimator, callable, path, str or None
        A fitted classifier, pipeline or prediction function, or the path of one. To fit a stand-in
        on `X_train` instead, give "logistic", "mlp", "deep", "forest", "boosting" or "dp-mlp".
        None means "mlp", or the private model that was saved with the explainer.
    X_train : DataFrame, array-like, path or None
        The rows that the model was trained on. A saved explainer with its model needs none.
    X_queries : DataFrame, array-like, dict or path
        The rows to explain, or one applicant. The rows of a file are numbered from 1. Columns that
        are not features, such as an ID, are passed through.
    explainer : str, path or Explainer, default="recourse"
        A spec such as "nice" or "scfe", the path of a saved explainer, or an unfitted object.
        A private explainer is fitted once, saved in the working folder, and reused from then on.
    y_train : array-like, optional
        The true classes of `X_train`. A stand-in needs these or `target`.
    target : str, optional
        The column of `X_train` that holds the true classes.
    features : str or sequence of str, optional
        The columns to use. By default, those that the model reads, or else all but IDs, dates
        and free text.
    person : str, optional
        The column that identifies the person of each row. A private fit then protects people.
    per_row : bool, default=False
        Protect single rows, even though an ID repeats and `person` is not given.
    policies : str or sequence of str, default=()
        What to hold back, such as "round:decimals=2". Policies on probabilities apply to the
        result's `outcomes` and withhold the reasons' contributions. A call budget has no effect.
    config : Config, dict or path, optional
        The column kinds, decision rule and constraints, or a TOML file of them.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    refit : bool, default=False
        Replace a private explainer that was saved before, which spends the budget again.
    seed : int, default=0
        The seed of the stand-in and of the search. Privacy noise is never seeded.
    trust_pickle : bool, default=False
        Allow a model file that can run code when it is loaded.
    progress : callable, optional
        Called with the name of each long step as it starts.
    notify : callable, optional
        Called with each note, such as which columns are left out and what a private fit cost.
        By default, notes go to the logger "counterleak".

    Returns
    -------
    Explanations
        The counterfactuals, the principal reasons and the notices.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> import counterleak
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"income": range(10, 110, 10)})
    >>> def model(rows):
    ...     return (rows["income"] > 50).astype(int)
    >>> result = counterleak.explain(model, rows, {"income": 20}, explainer="nice")
    >>> result.counterfactuals["income"].tolist()
    [60]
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
    result = pipeline.explain(X_queries, guards, notify, refit=refit, per_row=per_row)
    return replace(result, columns=pipeline.config.columns)
