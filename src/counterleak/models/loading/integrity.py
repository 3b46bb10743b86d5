"""Check the arrays of a loaded scikit-learn model that its compiled code indexes without checks.

A child or a feature beyond the end of its array would crash the process, and a child that leads
back to its parent would hang it. Imported on first use.
"""

import gc
from collections.abc import Callable, Iterator
from types import FunctionType, ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble._gb import BaseGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.gradient_boosting import BaseHistGradientBoosting
from sklearn.ensemble._hist_gradient_boosting.predictor import TreePredictor
from sklearn.neighbors import BallTree, KDTree
from sklearn.svm._base import BaseLibSVM
from sklearn.tree import BaseDecisionTree
from sklearn.tree._tree import TREE_LEAF, Tree

# A set of categories is 256 bits, in words of 32.
_BITSET_WORDS = 8


def damaged_part(estimator: Any) -> str | None:
    """Return the name of the first part whose arrays do not fit together, or None."""
    parts = list(_objects(estimator))
    for kind, is_sound in _CHECKS:
        for part in parts:
            try:
                if isinstance(part, kind) and not is_sound(part):
                    return type(part).__name__
            except (AttributeError, IndexError, KeyError, TypeError, ValueError):
                return type(part).__name__
    return None


def _objects(root: Any) -> Iterator[Any]:
    """Yield every object that `root` holds, however it is nested."""
    waiting, seen = [root], {}
    while waiting:
        part = waiting.pop()
        if id(part) in seen or isinstance(part, type | ModuleType | FunctionType):
            continue
        seen[id(part)] = part
        yield part
        if isinstance(part, np.ndarray):
            waiting += part.ravel().tolist() if part.dtype.hasobject else []
        else:
            waiting += gc.get_referents(part)


def _within(indices: np.ndarray, size: int) -> bool:
    return bool(((indices >= 0) & (indices < size)).all())


def _leads_to_leaves(left: np.ndarray, right: np.ndarray, splits: np.ndarray) -> bool:
    """Check that every child is a node, and comes after its parent."""
    parents = np.flatnonzero(splits)
    children = np.array([left[splits], right[splits]], np.int64)
    return len(splits) > 0 and _within(children, len(splits)) and bool((children > parents).all())


def _tree(tree: Any) -> bool:
    if not 0 < tree.node_count <= tree.capacity or tree.n_outputs < 1 or tree.n_classes.min() < 1:
        return False
    splits = tree.children_left != TREE_LEAF
    return (
        _leads_to_leaves(tree.children_left, tree.children_right, splits)
        and _within(tree.feature[splits], tree.n_features)
        and bool((tree.children_right[~splits] == TREE_LEAF).all())
    )


def _decision_tree(estimator: Any) -> bool:
    return not hasattr(estimator, "tree_") or estimator.tree_.n_features == estimator.n_features_in_


def _boosted_trees(estimator: Any) -> bool:
    """Check gradient boosting, which walks its trees itself and adds each to one output column."""
    if not hasattr(estimator, "estimators_"):
        return True
    width, trees = estimator.n_features_in_, estimator.estimators_
    if not all(type(each.tree_) is Tree and each.tree_.n_features == width for each in trees.flat):
        return False
    return bool(estimator._raw_predict_init(np.zeros((1, width))).shape == (1, trees.shape[1]))


def _histogram_tree(tree: Any) -> bool:
    nodes, bitsets = tree.nodes, tree.raw_left_cat_bitsets
    splits = nodes["is_leaf"] == 0
    return (
        _leads_to_leaves(nodes["left"], nodes["right"], splits)
        and bitsets.shape[1] == _BITSET_WORDS
        and _within(nodes["bitset_idx"][splits & (nodes["is_categorical"] != 0)], len(bitsets))
    )


def _histogram_trees(estimator: Any) -> bool:
    if not hasattr(estimator, "_predictors"):
        return True
    width, categorical = estimator.n_features_in_, estimator._bin_mapper.is_categorical_
    if (encoder := estimator._preprocessor) is not None:
        width = max(place.stop for place in encoder.output_indices_.values())
    nodes = np.concatenate([tree.nodes for trees in estimator._predictors for tree in trees])
    splits = nodes[nodes["is_leaf"] == 0]
    return (
        len(categorical) == width
        and _within(splits["feature_idx"], width)
        and bool(categorical[splits["feature_idx"][splits["is_categorical"] != 0]].all())
    )


def _neighbour_tree(tree: Any) -> bool:
    data, order, nodes, bounds, _, _, count, *_, metric, _ = tree.__getstate__()
    (rows, width), (_, weights, matrix) = data.shape, metric.__getstate__()[:3]
    sides, name = 2 if isinstance(tree, KDTree) else 1, type(metric).__name__
    return (
        0 < count == len(nodes)
        and order.shape == (rows,)
        and _within(order, rows)
        and bounds.shape == (sides, count, width)
        and _within(np.array([nodes["idx_start"], nodes["idx_end"]]), rows + 1)
        and _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, count)
        and (len(weights) == width or not name.startswith("SEuclidean"))
        and (len(weights) in (0, width) or not name.startswith("Minkowski"))
        and (matrix.shape == (width, width) or not name.startswith("Mahalanobis"))
    )


def _support_vectors(estimator: Any) -> bool:
    if not hasattr(estimator, "support_"):
        return True
    counts, total = estimator._n_support, len(estimator.support_)
    pairs = len(counts) * (len(counts) - 1) // 2
    if estimator.kernel == "precomputed" or callable(estimator.kernel):
        has_vectors = _within(estimator.support_, estimator.shape_fit_[0])
    else:
        has_vectors = estimator.support_vectors_.shape == (total, estimator.n_features_in_)
    return (
        has_vectors
        and _within(counts, total + 1)
        and (not hasattr(estimator, "classes_") or counts.sum() == total)
        and estimator._dual_coef_.shape == (len(counts) - 1, total)
        and len(estimator._intercept_) == pairs
        and len(estimator._probA) == len(estimator._probB) in (0, pairs)
    )


def _sparse_matrix(matrix: Any) -> bool:
    if hasattr(matrix, "check_format"):
        matrix.check_format(full_check=True)
    return True


# Parts come before the estimators that hold them, and the one check that predicts comes last.
_CHECKS: list[tuple[Any, Callable[[Any], bool]]] = [
    (sparse.spmatrix | sparse.sparray, _sparse_matrix),
    (Tree, _tree),
    (TreePredictor, _histogram_tree),
    (KDTree | BallTree, _neighbour_tree),
    (BaseLibSVM, _support_vectors),
    (BaseDecisionTree, _decision_tree),
    (BaseHistGradientBoosting, _histogram_trees),
    (BaseGradientBoosting, _boosted_trees),
]
