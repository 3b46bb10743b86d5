"""Adapt any function from rows to probabilities, logits or classes."""

from typing import Any

import pandas as pd

from counterleak.core.decision import Decision
from counterleak.models.adapters.base import Adapter, no_classifier


class Function(Adapter):
    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._call = getattr(model, "predict_proba", getattr(model, "predict", model))
        if not callable(self._call) or isinstance(model, type):
            raise no_classifier(model)
        self._takes_array = False
        self._has_predict = hasattr(model, "predict_proba") and hasattr(model, "predict")

    def outputs(self, rows: pd.DataFrame) -> Any:
        return self._call(self._inputs(rows))

    def decisions(self, rows: pd.DataFrame) -> Any:
        return self.model.predict(self._inputs(rows)) if self._has_predict else None

    def _inputs(self, rows: pd.DataFrame) -> Any:
        # A copy, because the function may write to what it is given.
        return rows.to_numpy(copy=True) if self._takes_array else rows.copy()

    def infer_outputs(self, sample: pd.DataFrame, labels: pd.Series | None, rule: Decision) -> None:
        self._has_predict &= rule.threshold is None
        self._takes_array = False
        try:
            self.outputs(sample[:2])
        except Exception as error:
            self._takes_array = True
            try:
                self.outputs(sample[:2])
            except Exception:
                self._takes_array = False
                raise error from None
        super().infer_outputs(sample, labels, rule)
