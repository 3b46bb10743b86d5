"""Read the trees of scikit-learn, LightGBM, XGBoost and CatBoost, over the estimator's own inputs.

Each reader returns the trees, and a function that turns what the estimator is given into the
matrix that its trees split. The last category of every set stands for all higher codes.
"""

import json
import tempfile
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from counterleak.core.types import Floats
from counterleak.models.adapters import adapted
from counterleak.models.adapters.boosters import CatBoost, LightGbm, XgBoost
from counterleak.models.structure.forms import LEAF, Link, TreeEnsemble

Reading = tuple[TreeEnsemble, Callable[[Any], Floats]]


class UnreadableError(Exception):
    """The model has a part that neither form can express."""


def read_trees(estimator: Any) -> Reading:
    """Read the last step of a model, which may be inside its adapter."""
    estimator = adapted(estimator)
    if isinstance(estimator, LightGbm):
        return _lightgbm(estimator)
    if isinstance(estimator, XgBoost):
        return _xgboost(estimator)
    if isinstance(estimator, CatBoost):
        return _catboost(estimator)
    if hasattr(estimator, "_predictors"):
        return _histogram_boosting(estimator)
    if hasattr(estimator, "train_score_"):
        return _gradient_boosting(estimator)
    return _forest(estimator)


def from_logits(scores: Floats) -> Floats:
    """Turn one logit, or one for each class, into probabilities."""
    if scores.shape[1] == 1:
        return np.asarray(special.expit(np.hstack([-scores, scores])))
    return np.asarray(special.softmax(scores, axis=1))


def _from_shares(scores: Floats) -> Floats:
    return np.hstack([1 - scores, scores]) if scores.shape[1] == 1 else scores


def as_matrix(table: Any) -> Floats:
    """Return a frame, array or sparse matrix as floats, with each category as its code."""
    if isinstance(table, pd.DataFrame):
        table = table.copy(deep=False)
        for j, dtype in enumerate(table.dtypes.tolist()):
            if isinstance(dtype, pd.CategoricalDtype):
                codes = table.iloc[:, j].cat.codes.to_numpy()
                table.isetitem(j, np.where(codes < 0, np.nan, codes))
        return np.asarray(table.to_numpy(dtype=float, na_value=np.nan))
    return _numbers(table)


def _numbers(table: Any) -> Floats:
    return np.asarray(table.toarray() if sparse.issparse(table) else table, dtype=float)


def _in_double(thresholds: Any) -> Floats:
    """Return the greatest doubles that are at most `thresholds` once cast to single precision."""
    thresholds = np.asarray(thresholds, float)
    with np.errstate(over="ignore", invalid="ignore"):
        below = thresholds.astype(np.float32)
        below = np.where(below > thresholds, np.nextafter(below, np.float32(-np.inf)), below)
        middle = (below.astype(float) + np.nextafter(below, np.float32(np.inf))) / 2
        rounds_up = middle.astype(np.float32) > below
    return np.asarray(np.where(rounds_up, np.nextafter(middle, -np.inf), middle))


@dataclass
class _Builder:
    """Collect trees, whose nodes are numbered from 0 at the root, into one list of nodes."""

    n_scores: int
    parts: list[tuple[Any, ...]] = field(default_factory=list)
    # By node: the listed codes, and whether it is those that go left.
    sets: dict[int, tuple[Collection[int], bool]] = field(default_factory=dict)
    roots: list[int] = field(default_factory=list)
    count: int = 0

    def add(self, nodes: Sequence[Any], value: Any, score: int | slice = slice(None)) -> int:
        """Add a tree from its columns, left and right children, thresholds and missing sides."""
        column, left, right, threshold, missing_left = map(np.asarray, nodes)
        values, root = np.zeros((len(column), self.n_scores)), self.count
        values[:, score] = value
        values[column != LEAF] = 0.0
        self.parts.append((column, left + root, right + root, threshold, missing_left, values))
        self.roots.append(root)
        self.count += len(column)
        return root

    def built(self, base: Any, link: Link) -> TreeEnsemble:
        column, left, right, threshold, missing_left, value = map(
            np.concatenate, zip(*self.parts, strict=True)
        )
        width = 2 + max((max(codes, default=0) for codes, _ in self.sets.values()), default=0)
        category_set, sets = np.full(self.count, -1), np.zeros((len(self.sets), width), bool)
        for row, (node, (codes, go_left)) in enumerate(self.sets.items()):
            category_set[node], sets[row] = row, not go_left
            sets[row, list(codes)] = go_left
        return TreeEnsemble(
            base=np.zeros(self.n_scores) + base,
            link=link,
            levels=np.zeros(0, np.intp),
            roots=np.array(self.roots),
            column=column.astype(np.intp),
            left=left.astype(np.intp),
            right=right.astype(np.intp),
            threshold=threshold.astype(float),
            missing_left=missing_left.astype(bool),
            category_set=category_set,
            left_categories=sets,
            value=value,
        )


def _nodes_of(tree: Any) -> tuple[Any, ...]:
    column = np.where(tree.children_left < 0, LEAF, tree.feature)
    children = tree.children_left, tree.children_right
    return column, *children, _in_double(tree.threshold), tree.missing_go_to_left


def _forest(forest: Any) -> Reading:
    """Read a single tree, or the mean of several."""
    members = [forest] if hasattr(forest, "tree_") else getattr(forest, "estimators_", [forest])
    if not all(hasattr(member, "tree_") for member in members):
        raise UnreadableError
    classes = members[0].tree_.value.shape[2]
    builder = _Builder(classes if classes > 2 else 1)
    for member in members:
        value = member.tree_.value[:, 0, -builder.n_scores :]
        builder.add(_nodes_of(member.tree_), value / len(members))
    return builder.built(0.0, _from_shares), _numbers


def _gradient_boosting(boosting: Any) -> Reading:
    builder = _Builder(boosting.estimators_.shape[1])
    scale = 2.0 if boosting.loss == "exponential" else 1.0
    for (_, score), member in np.ndenumerate(boosting.estimators_):
        value = scale * boosting.learning_rate * member.tree_.value[:, 0, 0]
        builder.add(_nodes_of(member.tree_), value, score)
    base = boosting._raw_predict_init(np.zeros((1, boosting.n_features_in_), np.float32))[0]
    return builder.built(scale * base, from_logits), _numbers


def _histogram_boosting(boosting: Any) -> Reading:
    builder = _Builder(boosting.n_trees_per_iteration_)
    for stage in boosting._predictors:
        for score, tree in enumerate(stage):
            nodes = tree.nodes
            column = np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"])
            children = nodes["left"].astype(np.intp), nodes["right"].astype(np.intp)
            splits = column, *children, nodes["num_threshold"], nodes["missing_go_to_left"]
            root = builder.add(splits, nodes["value"], score)
            for node in np.flatnonzero(nodes["is_categorical"]).tolist():
                words = tree.raw_left_cat_bitsets[nodes["bitset_idx"][node]]
                bits = (words[:, None] >> np.arange(32, dtype=np.uint32)) & 1
                builder.sets[root + node] = np.flatnonzero(bits).tolist(), True
    trees = builder.built(boosting._baseline_prediction[0], from_logits)
    return trees, lambda table: _numbers(boosting._preprocess_X(table, reset=False))


def _typed(adapter: Any, table: Any) -> Any:
    """Give a frame the categories that the booster was trained with."""
    if not isinstance(table, pd.DataFrame):
        return table
    return (adapter if adapter.lists else adapter.matched(table)).typed(table)


def _flattened(root: Any, children: Callable[[Any], Sequence[Any]]) -> tuple[list[Any], list[int]]:
    """List a nested tree's nodes, and each one's left child. The right one follows it."""
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes))
        nodes.extend(children(node))
    return nodes, left


def _lightgbm(adapter: LightGbm) -> Reading:
    dump = getattr(adapter.model, "booster_", adapter.model).dump_model()
    builder = _Builder(dump["num_tree_per_iteration"])
    objective, *options = dump["objective"].split()
    scale = float(dict(each.partition(":")[::2] for each in options).get("sigmoid", 1))
    if dump["average_output"]:
        scale *= builder.n_scores / len(dump["tree_info"])
    for number, tree in enumerate(dump["tree_info"]):
        nodes, left = _flattened(
            tree["tree_structure"],
            lambda node: [node[side] for side in ("left_child", "right_child") if side in node],
        )
        thresholds, missing_left = np.zeros(len(nodes)), np.zeros(len(nodes), bool)
        for place, node in enumerate(nodes):
            if node.get("decision_type") == "==":
                codes = [int(code) for code in str(node["threshold"]).split("||")]
                builder.sets[builder.count + place] = codes, True
            elif "threshold" in node:
                thresholds[place] = node["threshold"]
                # Where training had no missing value, one is read as zero.
                as_zero = node["missing_type"] == "None"
                missing_left[place] = node["threshold"] >= 0 if as_zero else node["default_left"]
        column = [node.get("split_feature", LEAF) for node in nodes]
        builder.add(
            (column, left, np.add(left, 1), thresholds, missing_left),
            [scale * node.get("leaf_value", 0.0) for node in nodes],
            number % builder.n_scores,
        )
    link = special.expit if objective == "multiclassova" else from_logits
    return builder.built(0.0, link), lambda table: as_matrix(_typed(adapter, table))


def _xgboost(adapter: XgBoost) -> Reading:
    model = adapter.model
    booster = model.get_booster() if hasattr(model, "get_booster") else model
    # A classifier that stopped early predicts with its best round, and a bare booster with all.
    if booster is not model and (best := booster.attr("best_iteration")) is not None:
        booster = booster[: int(best) + 1]
    learner = json.loads(booster.save_raw("json"))["learner"]
    parameters, boosted = learner["learner_model_param"], learner["gradient_booster"]
    stored = boosted.get("gbtree", boosted)["model"]
    builder = _Builder(max(int(parameters["num_class"]), 1))
    weights = boosted.get("weight_drop") or [1.0] * len(stored["trees"])
    for tree, score, weight in zip(stored["trees"], stored["tree_info"], weights, strict=True):
        left, conditions = np.array(tree["left_children"]), np.float32(tree["split_conditions"])
        # XGBoost goes left below the threshold, and not at it.
        thresholds = _in_double(np.nextafter(conditions, np.float32(-np.inf)))
        column = np.where(left < 0, LEAF, tree["split_indices"])
        nodes = column, left, tree["right_children"], thresholds, tree["default_left"]
        root = builder.add(nodes, weight * conditions.astype(float), score)
        listed = (tree[f"categories_{key}"] for key in ("nodes", "segments", "sizes"))
        for node, start, size in zip(*listed, strict=True):
            builder.sets[root + node] = tree["categories"][start : start + size], False
    base = np.array(json.loads(parameters["base_score"]), float)
    if learner["objective"]["name"].endswith(":logistic"):
        base = special.logit(base)
    return builder.built(base, from_logits), partial(_xgboost_inputs, adapter)


def _xgboost_inputs(adapter: XgBoost, table: Any) -> Floats:
    if sparse.issparse(table):
        # XGBoost takes what a sparse matrix does not store as missing.
        stored, matrix = sparse.coo_array(table), np.full(table.shape, np.nan)
        matrix[stored.row, stored.col] = stored.data
    else:
        matrix = as_matrix(_typed(adapter, table))
    return np.where(matrix == getattr(adapter.model, "missing", np.nan), np.nan, matrix)


def _catboost(adapter: CatBoost) -> Reading:
    """Read CatBoost's trees. Each split on a category becomes an input of its own, 0 or 1."""
    import catboost

    model = adapter.model
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder) / "model.json"), format="json")
        stored = json.loads(path.read_bytes())
    numbers = stored["features_info"].get("float_features", [])
    scale, base = stored["scale_and_bias"]
    builder, inputs = _Builder(len(base)), len(model.feature_names_)
    # By split on a category: its input, a tree that has it, and its bit in that tree's leaf number.
    bits: dict[int, tuple[int, int, int]] = {}

    def read(split: Any, place: tuple[int, int] | None = None) -> tuple[int, float, bool]:
        if split["split_type"] == "FloatFeature":
            number = numbers[split["float_feature_index"]]
            missing_left = number["nan_value_treatment"] != "AsTrue"
            return number["flat_feature_index"], split["border"], missing_left
        if place is None:
            raise UnreadableError
        return bits.setdefault(split["split_index"], (inputs + len(bits), *place))[0], 0.5, True

    def add(splits: Any, left: Any, values: Any) -> None:
        column, border, missing_left = np.transpose(splits)
        nodes = column, left, np.add(left, 1), _in_double(np.float32(border)), missing_left
        builder.add(nodes, scale * np.asarray(values))

    leaf = LEAF, 0.0, False
    for number, tree in enumerate(stored.get("oblivious_trees", ())):
        # All nodes of a level share one split, and the last split gives the leaf's highest bit.
        levels = [read(split, (number, bit)) for bit, split in enumerate(tree["splits"] or ())]
        splits = np.repeat([*levels[::-1], leaf], 2 ** np.arange(len(levels) + 1), axis=0)
        values = np.reshape(tree["leaf_values"], (-1, len(base)))
        add(splits, 2 * np.arange(len(splits)) + 1, np.vstack([values[1:], values]))
    for tree in stored.get("trees", ()):
        nodes, left = _flattened(
            tree, lambda node: [node[side] for side in ("left", "right") if side in node]
        )
        listed = [read(node["split"]) if "split" in node else leaf for node in nodes]
        add(listed, left, [np.zeros(len(base)) + node.get("value", 0.0) for node in nodes])

    def matrix(table: Any) -> Floats:
        table = _typed(adapter, table)
        if not adapter.text:
            return _numbers(table)
        plain = pd.DataFrame(table).copy(deep=False)
        for j in adapter.text:
            plain.isetitem(j, np.zeros(len(plain)))
        leaves = model.calc_leaf_indexes(catboost.Pool(table, cat_features=adapter.text))
        sides = [(leaves[:, tree] >> bit) & 1 for _, tree, bit in bits.values()]
        return np.column_stack([as_matrix(plain), *sides])

    return builder.built(base, from_logits), matrix
