"""What `explain` and `serve` share: from their arguments to a fitted explainer."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.schema import Schema
from counterleak.core.types import Notify, Progress
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.model import Model
from counterleak.pipeline.arguments import ConfigSource, open_config
from counterleak.pipeline.explainer_source import choose_explainer
from counterleak.pipeline.model_source import open_model
from counterleak.pipeline.pipeline import Pipeline
from counterleak.pipeline.secret import with_secret
from counterleak.pipeline.storage import Deployment
from counterleak.pipeline.training import load_training
from counterleak.serving.policies.base import Policy
from counterleak.serving.policies.shaped import rows_behind
from counterleak.tables.categories import Spellings, own_spellings, spellings_of
from counterleak.tables.table import Data, Table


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
        notify: Notify,
        policies: Sequence[Policy],
        per_row: bool,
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
        known, synthetic = None, False
        if private and private.saved and (source.saved or not source.stand_in):
            train = Table(private.synthetic_rows, None, "the saved explainer", None)
            rule = settings.decision.model_copy(update={"classes": private.saved.classes})
            settings, synthetic = settings.model_copy(update={"decision": rule}), True
        elif data.X_train is None:
            raise InputError("Give the training rows, or else a saved explainer and its model.")
        else:
            train = load_training(source, data, settings)
            if private and private.saved:
                # The stand-in must spell categories as the explainer does.
                pairs = zip(private.saved.columns, private.saved.table.marginals, strict=True)
                known = spellings_of({c.name: m.categories for c, m in pairs if m.categories})
        self.source, self.train = source, train
        self.pipeline = Pipeline(
            source, train, settings, private=bool(private), synthetic=synthetic, known=known
        )
        self._deployment = Deployment(self.pipeline, seed, progress, notify, per_row)
        self.policies = with_secret(policies) if private else tuple(policies)

    @property
    def schema(self) -> Schema:
        return self.pipeline.schema

    def fit(self) -> Fitted:
        deployment, pipeline, method = self._deployment, self.pipeline, self.chosen.explainer
        for note in pipeline.notes:
            deployment.notify(note)
        if isinstance(method, PrivateExplainer) and not method.saved:
            model, method = deployment.reused(method, Path(), self._refit)
        else:
            model, method = deployment.fitted(method)
        rows = rows_behind(method, model, pipeline.rows)
        if isinstance(method, PrivateExplainer):
            model = method.model
        # A private pipeline has only the model's own spellings and public ones.
        known = own_spellings(rows.loc[:, self.schema.categorical])
        return Fitted(model, method, rows, {**known, **pipeline.spellings})
