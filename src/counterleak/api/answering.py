"""What `explain` and `serve` share: from their arguments to a fitted explainer."""

import os
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from counterleak.api.cleaning import Spellings, own_spellings
from counterleak.api.data import Data, Table
from counterleak.api.deployment import Deployment
from counterleak.api.inputs import ConfigSource, open_config, open_model
from counterleak.api.specs import choose_explainer
from counterleak.api.training import load_training
from counterleak.core.errors import InputError
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private import PrivateExplainer
from counterleak.models.model import Model
from counterleak.serving.shaped import rows_behind


class Fitted(NamedTuple):
    model: Model
    explainer: Explainer
    # The rows that it answers from, which for a private explainer are synthetic.
    rows: pd.DataFrame
    # How to spell a query's categories.
    spellings: Spellings


class Answering:
    """Checks everything at once, and spends no privacy budget before `fit`."""

    def __init__(
        self,
        model: Any,
        data: Data,
        explainer: str | os.PathLike[str] | Explainer | None,
        config: ConfigSource,
        refit: bool,
        seed: int,
        trust_pickle: bool,
        progress: Progress,
    ) -> None:
        settings, self._refit = open_config(config, data.encoding), refit
        self.chosen = chosen = choose_explainer(explainer or "private-nice", settings, seed)
        method, settings = chosen.explainer, chosen.agreed(settings)
        if method.is_fitted:
            raise InputError("This explainer is fitted already; give it unfitted, or saved.")
        if refit and chosen.saved:
            raise InputError("A saved explainer is used as it is; replace it with counterleak fit.")
        source = chosen.model_source(open_model(model, trust_pickle), is_default=model is None)
        private = method if isinstance(method, PrivateExplainer) else None
        if private and private.saved and (source.saved or not source.stand_in):
            train = Table(private.synthetic_rows, None, "the saved explainer", None)
            rule = settings.decision.model_copy(update={"classes": private.saved.classes})
            settings = settings.model_copy(update={"decision": rule})
        elif data.X_train is None:
            raise InputError("Give the training rows, or else a saved explainer and its model.")
        else:
            train = load_training(source, data, settings)
        self.source, self.train = source, train
        self._deployment = Deployment(source, train, settings, seed, progress, private is not None)
        self.schema = self._deployment.schema

    def fit(self, notify: Notify) -> Fitted:
        deployment, method = self._deployment, self.chosen.explainer
        for note in deployment.notes:
            notify(note)
        if isinstance(method, PrivateExplainer) and not method.saved:
            model, method = deployment.reused(method, Path(), self._refit, notify)
        else:
            model, method = deployment.fitted(method)
        rows = rows_behind(method, model, deployment.rows)
        known = own_spellings(rows.loc[:, self.schema.categorical])
        # Correcting a query's spelling by a rare category would show that someone has it.
        usual = {} if isinstance(method, PrivateExplainer) else deployment.spellings
        return Fitted(model, method, rows, {**known, **usual})
