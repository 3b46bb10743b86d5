"""A model and its explainer in this process, as a service."""

import numpy as np
import pandas as pd

from counterleak.core.service import Answers, Predictions
from counterleak.explainers.base import Explainer, is_wanted
from counterleak.models.model import Model


class LocalService:
    def __init__(self, model: Model, explainer: Explainer) -> None:
        self._model = model
        self._explainer = explainer

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self._model.predict(rows)

    def explain(self, rows: pd.DataFrame) -> Answers:
        rows = rows.reset_index(drop=True)
        before = self._model.predict(rows)
        counterfactuals = self._explainer.explain(rows).counterfactuals
        after = self._model.predict(counterfactuals)
        # An explainer that was fitted elsewhere may have another model or decision rule in mind.
        queries = counterfactuals.index.to_numpy(dtype=np.int64)
        valid = is_wanted(self._model.schema, before.classes[queries], after.classes)
        kept = Predictions(after.classes[valid], after.probabilities[valid])
        return Answers(before, counterfactuals[valid], kept)
