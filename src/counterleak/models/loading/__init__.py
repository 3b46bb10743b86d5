"""Load a model from its library's own file, or import it. Code runs only with the user's trust."""

import re
import warnings
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import joblib

from counterleak.core.errors import InputError, first_line, listed
from counterleak.core.files import accessing
from counterleak.core.specs import import_attribute
from counterleak.models.adapters.onnx_graph import quiet_session

_IMPORTABLE = re.compile(r"[^\W\d][\w.]*:[^\W\d][\w.]*")

_DISTANCES = """BrayCurtis Canberra Chebyshev Dice Euclidean Hamming Haversine Jaccard Kulsinski
    Mahalanobis Manhattan Matching Minkowski RogersTanimoto RussellRao SEuclidean SokalMichener
    SokalSneath"""
# By module: the inner parts of scikit-learn's classifiers that skops does not trust by default.
_PARTS = {
    "functools": "partial",
    "numpy": "dtype",
    "scipy.interpolate._bsplines": "BSpline",
    "sklearn.calibration": "_CalibratedClassifier _SigmoidCalibration _TemperatureScaling",
    "sklearn.compose._column_transformer": """_RemainderColsList _feature_names_out_with_str_format
        make_column_selector""",
    "sklearn.ensemble._hist_gradient_boosting.predictor": "TreePredictor",
    "sklearn.feature_selection._mutual_info": "mutual_info_classif mutual_info_regression",
    "sklearn.feature_selection._univariate_selection": """chi2 f_classif f_regression
        r_regression""",
    "sklearn.gaussian_process._gpc": "_BinaryGaussianProcessClassifierLaplace",
    "sklearn.gaussian_process.kernels": """CompoundKernel ConstantKernel DotProduct Exponentiation
        ExpSineSquared Matern PairwiseKernel Product RationalQuadratic RBF Sum WhiteKernel""",
    "sklearn.metrics._classification": """accuracy_score balanced_accuracy_score brier_score_loss
        cohen_kappa_score d2_brier_score d2_log_loss_score f1_score fbeta_score hamming_loss
        hinge_loss jaccard_score log_loss matthews_corrcoef precision_score recall_score
        zero_one_loss""",
    "sklearn.metrics._dist_metrics": " ".join(f"{name}Distance64" for name in _DISTANCES.split()),
    "sklearn.metrics._ranking": "average_precision_score roc_auc_score top_k_accuracy_score",
    "sklearn.metrics._scorer": """_CurveScorer _MultimetricScorer _PassthroughScorer _Scorer
        negative_likelihood_ratio positive_likelihood_ratio""",
    "sklearn.model_selection._split": """_CVIterableWrapper GroupKFold GroupShuffleSplit KFold
        LeaveOneGroupOut LeaveOneOut LeavePGroupsOut LeavePOut PredefinedSplit RepeatedKFold
        RepeatedStratifiedKFold ShuffleSplit StratifiedGroupKFold StratifiedKFold
        StratifiedShuffleSplit TimeSeriesSplit""",
    "sklearn.multiclass": "_ConstantPredictor",
    "sklearn.neighbors._ball_tree": "BallTree",
    "sklearn.neighbors._kd_tree": "KDTree",
    "sklearn.neural_network._stochastic_optimizers": "AdamOptimizer SGDOptimizer",
    "sklearn.tree._tree": "Tree",
    "sklearn.utils._bunch": "Bunch",
    "sklearn.utils._metadata_requests": """MetadataRequest MetadataRouter MethodMapping
        MethodMetadataRequest MethodPair RouterMappingPair""",
    "sklearn.utils.validation": "check_array",
}
TRUSTED = {f"{module}.{name}" for module, names in _PARTS.items() for name in names.split()}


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
        return _loaded(path, lambda: _load_skops(path, trust_pickle))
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


def _load_skops(path: Path, trust_all: bool) -> Any:
    """Load a skops file. Unless `trust_all`, it may name only parts of scikit-learn's models."""
    import skops.io

    from counterleak.models.loading.integrity import damaged_part

    names = skops.io.get_untrusted_types(file=path)
    if not trust_all and (untrusted := [name for name in names if name not in TRUSTED]):
        raise InputError(
            f"{path} would run code from outside scikit-learn's models ({listed(untrusted)}); "
            "add --trust-pickle if you made it yourself."
        )
    estimator = skops.io.load(path, trusted=names)
    if part := damaged_part(estimator):
        raise InputError(f"{path} holds a damaged {part}; save the model again.")
    return estimator
