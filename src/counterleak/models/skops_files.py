"""Read a skops file, if it names nothing but the parts of scikit-learn's own classifiers."""

from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from counterleak.core.errors import InputError, listed

# Inner parts of scikit-learn's own classifiers, which skops does not trust by default. An entry
# that ends with a dot stands for a whole module.
_PARTS = (
    "functools.partial",
    "numpy.dtype",
    "scipy.interpolate._bsplines.BSpline",
    "sklearn.calibration.",
    "sklearn.compose._column_transformer.",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.",
    "sklearn.feature_selection._univariate_selection.",
    "sklearn.gaussian_process._gpc.",
    "sklearn.gaussian_process.kernels.",
    "sklearn.metrics._classification.",
    "sklearn.metrics._dist_metrics.",
    "sklearn.metrics._ranking.",
    "sklearn.metrics._scorer.",
    "sklearn.model_selection._split.",
    "sklearn.multiclass._ConstantPredictor",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils._metadata_requests.",
    "sklearn.utils.validation.check_array",
)


def load_skops(path: Path, trust_all: bool) -> Any:
    import skops.io

    names = skops.io.get_untrusted_types(file=path)
    if not trust_all and (foreign := [name for name in names if not _is_part(name)]):
        raise InputError(
            f"{path} would run code from outside scikit-learn's models ({listed(foreign)}); "
            "add --trust-pickle if you made it yourself."
        )
    return skops.io.load(path, trusted=names)


def _is_part(name: str) -> bool:
    # Only what the module defines itself: it may also have imported something dangerous.
    if name in _PARTS:
        return True
    module = name.rpartition(".")[0]
    return f"{module}." in _PARTS and getattr(resolve_name(name), "__module__", None) == module
