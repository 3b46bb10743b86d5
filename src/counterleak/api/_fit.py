"""The function `counterleak.fit`, which spends the privacy budget once and keeps the result."""

import os
from pathlib import Path

from numpy.typing import ArrayLike

from counterleak.core.errors import InputError
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, Names, warn
from counterleak.pipeline.storage import saved_spec
from counterleak.tables.table import Data, TableSource


def fit(
    model: object,
    X_train: TableSource | None = None,
    *,
    save: str | os.PathLike[str],
    explainer: str | Explainer | None = None,
    from_file: str | os.PathLike[str] | None = None,
    y_train: ArrayLike | None = None,
    target: str | None = None,
    features: Names | None = None,
    person: str | None = None,
    per_row: bool = False,
    config: ConfigSource = None,
    encoding: str | None = None,
    refit: bool = False,
    seed: int = 0,
    trust_pickle: bool = False,
    progress: Progress | None = None,
    notify: Notify = warn,
) -> PrivateExplainer:
    """Fit a private explainer, save it, and add its cost to the ledger in the same folder.

    The budget is spent on a synthetic table. With `from_file`, or if `save` holds a fit with the
    same epsilon already, that table gets the new method, decision rule or constraints at no cost.

    Parameters
    ----------
    model : estimator, callable, path, str or None
        A fitted classifier, pipeline or prediction function, or the path of one. To fit a stand-in
        on `X_train` instead, give "logistic", "mlp", "deep", "forest", "boosting" or "dp-mlp".
        None means "mlp", or the private model that was saved with the explainer.
    X_train : DataFrame, array-like or path, optional
        The rows that the model was trained on. A file may be CSV, xlsx, Parquet or JSON Lines.
        With `from_file`, only a stand-in needs them.
    save : path
        The JSON file to write. Give it as `explainer` to `audit`, `explain` or `serve` later.
    explainer : str or Explainer, default="recourse"
        "recourse", "private-nice" or "countergan-dp", with any settings, or an unfitted object.
        Where a saved table is used, the default is the explainer that was saved with it.
    from_file : path, optional
        A saved explainer to take the table from. What `explainer` and `config` do not set stays
        as it is there. `model` may then be None, and the result needs ``fit(model)`` before use.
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
    config : Config, dict or path, optional
        The column kinds, decision rule and constraints, or a TOML file of them.
    encoding : str, optional
        The code page of any file that is not Unicode, such as "cp1252".
    refit : bool, default=False
        Replace the table in `save` with a new one, which spends the budget again.
    seed : int, default=0
        The seed of the stand-in and of the search. Privacy noise is never seeded.
    trust_pickle : bool, default=False
        Allow a model file that can run code when it is loaded.
    progress : callable, optional
        Called with the name of each long step as it starts.
    notify : callable, optional
        Called with each notice, such as which columns are left out and what a private fit cost.
        By default, notices go to the logger "counterleak".

    Returns
    -------
    PrivateExplainer
        The fitted explainer. Its attribute `privacy` states the guarantee.

    Raises
    ------
    InputError
        If the input cannot be used. The message names the cause.

    Examples
    --------
    >>> import counterleak
    >>> import pandas as pd
    >>> rows = pd.DataFrame({"income": list(range(100)) * 50})
    >>> def model(rows):
    ...     return (rows["income"] > 50).astype(int)
    >>> explainer = counterleak.fit(model, rows, save="explainer.json")
    >>> round(explainer.privacy.epsilon, 1)
    1.0
    >>> capped = {"constraints": {"ranges": {"income": (0, 80)}}}
    >>> again = counterleak.fit(model, from_file="explainer.json", config=capped, save="new.json")
    >>> again.privacy == explainer.privacy
    True
    """
    path, source = Path(save), None if from_file is None else Path(from_file)
    if source is None:
        explainer = explainer or (None if refit else saved_spec(path)) or DEFAULT_EXPLAINER
    elif refit:
        raise InputError("Give either --from (from_file=) or --refit (refit=), not both.")
    if source is None and X_train is None:
        raise InputError("Give the training rows (X_train), or a saved explainer as --from.")
    data = Data(X_train, None, y_train, None, target, features, person, encoding)
    pipeline = Pipeline(
        model,
        data,
        config,
        explainer,
        from_file=source,
        seed=seed,
        trust_pickle=trust_pickle,
        progress=progress,
    )
    if source is not None:
        return pipeline.save_converted(path, notify, has_model=model is not None)
    return pipeline.save(path, notify, refit=refit, per_row=per_row)
