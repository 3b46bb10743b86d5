"""`counterleak.fit`: spend the privacy budget once, and keep the result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.pipeline import DEFAULT_EXPLAINER, Pipeline
from counterleak.pipeline.arguments import ConfigSource, warn
from counterleak.tables.table import Data


def fit(
    model: Any,
    X_train: Any,
    *,
    save: str | os.PathLike[str],
    explainer: str | Explainer | None = None,
    y_train: Any = None,
    target: str | None = None,
    features: str | Sequence[str] | None = None,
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

    The other arguments are those of `audit`.

    Args:
        save: The JSON file to write. Give it as `explainer` to `audit` or `explain` later.
        explainer: "private-nice" (the default) or "countergan-dp", with any settings, or an object.
        per_row: Protect single rows, although an ID repeats and `person` is not given.
        refit: Replace an explainer that was saved there before, which spends the budget again.
        notify: Told what became of the columns, where the file went, and what all fits have cost.
    """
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
    return pipeline.save(Path(save), notify, refit=refit, per_row=per_row)
