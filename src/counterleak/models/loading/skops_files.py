"""Load a skops file. Without the user's trust, it may name only parts of scikit-learn's models."""

from pathlib import Path
from typing import Any

from counterleak.core.errors import InputError, listed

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


def load_skops(path: Path, trust_all: bool) -> Any:
    """Load a skops file, and check that its arrays are not damaged."""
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
