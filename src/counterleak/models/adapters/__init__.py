"""Give models from other libraries the attributes of a scikit-learn classifier.

A library is imported only when one of its objects or files is used.
"""

from typing import Any

from counterleak.models.adapters.base import Adapter
from counterleak.models.adapters.boosters import CatBoost, LightGbm, XgBoost
from counterleak.models.adapters.function import Function
from counterleak.models.adapters.onnx_graph import Onnx
from counterleak.models.adapters.pytorch import Torch

__all__ = ["ADAPTERS", "Adapter", "Function", "adapted"]

# The adapter for each package that may define the model's class, or one of its bases.
ADAPTERS: dict[str, type[Adapter]] = {
    "catboost": CatBoost,
    "lightgbm": LightGbm,
    "onnx": Onnx,
    "onnxruntime": Onnx,
    "torch": Torch,
    "xgboost": XgBoost,
}


def adapted(model: Any) -> Any:
    """Return a scikit-learn estimator as it is, and any other model inside its adapter."""
    owner = getattr(model, "__self__", None)
    if hasattr(owner, "classes_") and model.__name__ in ("predict", "predict_proba"):
        model = owner
    if model is None or isinstance(model, Adapter):
        return model
    for kind in type(model).__mro__:
        if adapter := ADAPTERS.get((kind.__module__ or "").partition(".")[0]):
            return adapter(model)
    if hasattr(model, "get_params") or (hasattr(model, "classes_") and hasattr(model, "predict")):
        return model
    return Function(model)
