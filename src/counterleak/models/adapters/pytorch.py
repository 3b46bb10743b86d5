"""Adapt a PyTorch module that maps one tensor of all features to logits or probabilities."""

import copy
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.types import Floats
from counterleak.models.adapters.base import Adapter, no_classifier
from counterleak.models.model import NetworkWeights
from counterleak.nets.layers import Backward


class Torch(Adapter):
    def __init__(self, model: Any) -> None:
        import torch

        super().__init__(model)
        module = model.module() if isinstance(model, torch.export.ExportedProgram) else model
        if not isinstance(module, torch.nn.Module):
            raise no_classifier(model)
        # Dropout must be off, in a copy of the user's module. An exported one has no modes.
        self._module = copy.deepcopy(module) if module is model and module.training else module
        if self._module.training:
            with suppress(NotImplementedError):
                self._module.eval()
        weight = next((p for p in module.parameters() if p.is_floating_point()), torch.zeros(0))
        self._like = {"dtype": weight.dtype, "device": weight.device}
        self._predict_input: str | None = None

    def outputs(self, rows: pd.DataFrame) -> Any:
        import torch

        with torch.no_grad():
            outputs = self._module(torch.tensor(_matrix(rows), **self._like))
        return (outputs.double() if outputs.is_floating_point() else outputs).cpu().numpy()

    def decisions(self, rows: pd.DataFrame) -> Any:
        import torch

        if self._predict_input is None:
            return None
        with torch.no_grad():
            tensor = torch.tensor(_matrix(rows), **self._like)
            inputs = tensor if self._predict_input == "tensor" else tensor.cpu().numpy()
            decided = self._module.predict(inputs)
        return decided.cpu().numpy() if isinstance(decided, torch.Tensor) else decided

    def infer_outputs(self, sample: pd.DataFrame, labels: pd.Series | None, rule: Decision) -> None:
        # A module's `predict` has no fixed signature, and counts only if it takes the features.
        for kind in ("tensor", "array", None) if rule.threshold is None else (None,):
            self._predict_input = kind
            with suppress(Exception):
                self.decisions(sample[:2])
                break
        super().infer_outputs(sample, labels, rule)

    def network_weights(self, prepare: Callable[[pd.DataFrame], Any]) -> NetworkWeights | None:
        return NetworkWeights(lambda rows: _matrix(prepare(rows)), self._with_backward)

    def _with_backward(self, inputs: Floats) -> tuple[Floats, Backward]:
        import torch

        rows = torch.tensor(inputs, **self._like, requires_grad=True)
        with torch.enable_grad():
            logits = self._module(rows).reshape(len(rows), -1)
            if self.form == "probabilities":
                both = torch.cat([1 - logits, logits], dim=1) if logits.shape[1] == 1 else logits
                logits = torch.log(both + 1e-30)
            elif logits.shape[1] == 1:
                logits = torch.cat([torch.zeros_like(logits), logits], dim=1)

        def backward(gradient: Floats) -> Floats:
            (slope,) = torch.autograd.grad(logits, rows, torch.tensor(gradient).to(logits))
            return np.asarray(slope.nan_to_num(0, 0, 0).float().cpu().numpy())

        return logits.detach().float().cpu().numpy(), backward


def _matrix(rows: pd.DataFrame) -> Floats:
    return np.ascontiguousarray(rows.to_numpy(dtype=float, na_value=np.nan))
