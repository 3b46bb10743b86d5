"""Serve a model and its explainer within this process."""

import pandas as pd

from counterleak.core.service import Answers, Predictions
from counterleak.explainers import Explainer
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer


class LocalService:
    """A service that returns whatever the explainer gives, since invalid rows can leak too."""

    def __init__(self, model: Model, explainer: Explainer | FunctionExplainer | None) -> None:
        self._model = model
        self._explainer = explainer

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self._model.predict(rows)

    def explain(self, rows: pd.DataFrame) -> Answers:
        rows = rows.reset_index(drop=True)
        if isinstance(self._explainer, Explainer) and self._explainer.explains(self._model):
            return self._explainer.answers(rows)
        before, others = self._model.predict(rows), None
        if self._explainer is None:
            counterfactuals = rows.iloc[:0]
        elif isinstance(self._explainer, FunctionExplainer):
            counterfactuals, others = self._explainer.reply(rows, before.classes)
        else:
            counterfactuals = self._explainer.explain(rows).counterfactuals
        return Answers(before, counterfactuals, self._model.predict(counterfactuals), others)
