"""Load a model from its library's own file, or import it. Code runs only with the user's trust."""

import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from counterleak.core.errors import InputError, first_line
from counterleak.core.files import accessing
from counterleak.core.specs import import_attribute
from counterleak.models.adapters.onnx_graph import quiet_session
from counterleak.models.loading.skops_files import load_skops

_IMPORTABLE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")


def is_importable(source: str) -> bool:
    """Return whether `source` has the form `module:attribute` and is not the name of a file."""
    return bool(_IMPORTABLE.fullmatch(source)) and not Path(source).exists()


def import_estimator(source: str, trust_pickle: bool) -> Any:
    """Import a model given as `module:attribute`. The module may be in the working folder."""
    if not trust_pickle:
        raise InputError(
            f"Importing {source} runs the module's code; add --trust-pickle if you trust it."
        )
    return import_attribute(source, "model")


def load_estimator(path: Path, trust_pickle: bool) -> Any:
    """Load a model file, whose format is recognised by its first bytes or, for ONNX, its suffix."""
    with accessing(path), path.open("rb") as file:
        start = file.read(256)
        members = (
            _loaded(path, lambda: zipfile.ZipFile(file).namelist()) if start[:2] == b"PK" else []
        )
    if "schema.json" in members:
        return _loaded(path, lambda: load_skops(path, trust_pickle))
    if start.startswith(b"CBM1") or re.match(rb'\s*{\s*"(features_info|ctr_data)"', start):
        return _loaded(path, lambda: _load_catboost(path, start), "catboost")
    if start.startswith(b"{") and b"learner" in start:
        return _loaded(path, lambda: _load_xgboost(path), "xgboost")
    if re.match(rb"tree\r?\nversion=", start):
        return _loaded(path, lambda: _load_lightgbm(path), "lightgbm")
    if path.suffix.lower() == ".onnx":
        return _loaded(path, lambda: quiet_session(str(path)), "onnx")
    if not trust_pickle:
        raise InputError(
            f"{path} is not a skops, XGBoost, LightGBM, CatBoost or .onnx file, and loading a "
            "pickle or a PyTorch file runs whatever code is in it; "
            "add --trust-pickle if you made it yourself."
        )
    if members:
        return _loaded(path, lambda: _load_torch(path, members), "torch")
    return _loaded(path, lambda: joblib.load(path))


def _loaded(source: Path | str, load: Callable[[], Any], extra: str | None = None) -> Any:
    """Call `load`, and turn any failure into an InputError."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return load()
    except InputError:
        raise
    except Exception as error:
        if extra and isinstance(error, ImportError) and (error.name or "").startswith(extra):
            raise InputError(
                f"Reading {source} needs {error.name}; install counterleak's '{extra}' extra."
            ) from error
        raise InputError(f"Cannot load a model from {source} ({first_line(error)}).") from error


def _load_catboost(path: Path, start: bytes) -> Any:
    import catboost

    form = "cbm" if start.startswith(b"CBM1") else "json"
    return catboost.CatBoostClassifier().load_model(str(path), form)


def _load_xgboost(path: Path) -> Any:
    import xgboost

    content = bytearray(path.read_bytes())
    booster = xgboost.Booster(model_file=content)
    if '"classifier"' not in (booster.attr("scikit_learn") or ""):
        return booster
    # A classifier stops at its best iteration, and a bare booster does not.
    classifier = xgboost.XGBClassifier()
    classifier.load_model(content)
    return classifier


def _load_lightgbm(path: Path) -> Any:
    import lightgbm

    text = path.read_text(encoding="utf-8")
    # LightGBM ends the whole process on a file that was cut short.
    if "\nend of parameters" not in text:
        raise InputError(f"{path} is only the first part of a LightGBM model; save it again.")
    return lightgbm.Booster(model_str=text)


def _load_torch(path: Path, members: list[str]) -> Any:
    import torch

    if any(name.endswith("/archive_format") for name in members):
        with path.open("rb") as file:
            return torch.export.load(file)
    if any(name.endswith("/constants.pkl") for name in members):
        return torch.jit.load(path, map_location="cpu")
    model = torch.load(path, map_location="cpu", weights_only=False)
    if isinstance(model, dict):
        raise InputError(
            f"{path} holds weights without their network; export the whole module, "
            "or build it in a Python module and give that as module:attribute."
        )
    return model
