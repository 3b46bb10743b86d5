"""`counterleak.fit`: spend the privacy budget once, and keep the result."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from counterleak.core.errors import InputError, listed
from counterleak.core.files import check_writable
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private import saving
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.pipeline.arguments import ConfigSource, open_config, warn
from counterleak.pipeline.explainer_source import choose_explainer
from counterleak.pipeline.model_source import open_model
from counterleak.pipeline.pipeline import Pipeline
from counterleak.pipeline.storage import Deployment, check_replaceable
from counterleak.pipeline.training import load_training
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
    progress, path = progress or (lambda step: None), Path(save)
    settings = open_config(config, encoding)
    found = choose_explainer(explainer or "private-nice", settings, seed)
    if not isinstance(chosen := found.explainer, PrivateExplainer):
        raise InputError(
            f"{chosen.name} answers from the training rows themselves, so it cannot be saved; "
            f"choose from {listed(saving.SAVEABLE)}."
        )
    if chosen.has_learnt:
        raise InputError("This explainer is fitted already; use it as it is.")
    check_writable(path.parent)
    check_replaceable(path, refit)
    source, settings = open_model(model, trust_pickle), found.agreed(settings)
    data = Data(X_train, None, y_train, None, target, features, person, encoding)
    pipeline = Pipeline(source, load_training(source, data, settings), settings, private=True)
    deployment = Deployment(pipeline, seed, progress, notify, per_row)
    for note in pipeline.notes:
        notify(note)
    progress(f"Fitting {chosen.spec}")
    return deployment.kept(chosen, path, refit)[1]
