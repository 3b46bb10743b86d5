"""Which skops files load without trust, and that damaged arrays never reach compiled code."""

import numpy as np
import pytest
import skops.io
from sklearn import ensemble, feature_selection, model_selection, neighbors, svm, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.gaussian_process import GaussianProcessClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

from counterleak import InputError
from counterleak.models.loading import load_estimator

X = np.random.default_rng(0).integers(0, 6, (150, 3)).astype(float)
Y = (X[:, 0] % 2 + (X[:, 1] > 2)).astype(int)

SOUND = {
    "tree": lambda: tree.DecisionTreeClassifier(),
    "pruned": lambda: tree.DecisionTreeClassifier(max_leaf_nodes=9, ccp_alpha=0.01),
    "stump": lambda: tree.DecisionTreeClassifier(min_samples_split=1000),
    "forest": lambda: ensemble.ExtraTreesClassifier(3),
    "bagging": lambda: ensemble.BaggingClassifier(n_estimators=3, max_features=2),
    "ada": lambda: ensemble.AdaBoostClassifier(n_estimators=3),
    "boosting": lambda: ensemble.GradientBoostingClassifier(n_estimators=2),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(
        max_iter=2, categorical_features=[0]
    ),
    "kd": lambda: neighbors.KNeighborsClassifier(algorithm="kd_tree", p=3),
    "ball": lambda: neighbors.KNeighborsClassifier(
        algorithm="ball_tree", metric="mahalanobis", metric_params={"VI": np.eye(3)}
    ),
    "svm": lambda: svm.SVC(),
    "calibrated": lambda: CalibratedClassifierCV(svm.SVC(), cv=model_selection.KFold(2)),
    "process": lambda: GaussianProcessClassifier(optimizer=None),
    "network": lambda: MLPClassifier(4, tol=1),
    "searched": lambda: model_selection.GridSearchCV(
        make_pipeline(feature_selection.SelectKBest(k=2), tree.DecisionTreeClassifier()),
        {},
        scoring="f1_macro",
        cv=model_selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=1),
    ),
    "stacked": lambda: ensemble.StackingClassifier(
        [("tree", tree.DecisionTreeClassifier())], LogisticRegression(), cv=2
    ),
}


@pytest.mark.parametrize("name", SOUND)
def test_scikit_learns_own_models_load_without_trust(name, tmp_path):
    model = SOUND[name]().fit(X, Y)
    skops.io.dump(model, tmp_path / "model.skops")
    assert list(load_estimator(tmp_path / "model.skops", False).predict(X)) == list(
        model.predict(X)
    )


def put(array, value):
    array.flat[0] = value


def first_categorical(model):
    nodes = model._predictors[0][0].nodes
    return nodes[np.flatnonzero(nodes["is_categorical"])[0] :]


DAMAGE = [
    ("tree", lambda m: put(m.tree_.children_left, 10**9)),
    ("tree", lambda m: put(m.tree_.children_right, -7)),
    ("tree", lambda m: put(m.tree_.children_left, 0)),
    ("tree", lambda m: put(m.tree_.feature, 3)),
    ("tree", lambda m: setattr(m.tree_, "node_count", 0)),
    ("tree", lambda m: setattr(m, "n_features_in_", 1)),
    ("forest", lambda m: put(m.estimators_[2].tree_.feature, -(10**9))),
    ("searched", lambda m: put(m.best_estimator_[-1].tree_.children_left, 10**9)),
    ("boosting", lambda m: put(m.estimators_[1, 2].tree_.children_right, 10**9)),
    ("boosting", lambda m: setattr(m, "estimators_", np.tile(m.estimators_, 9))),
    ("histogram", lambda m: put(m._predictors[1][0].nodes["left"], 10**9)),
    ("histogram", lambda m: put(m._predictors[1][0].nodes["right"], 0)),
    ("histogram", lambda m: put(m._predictors[1][0].nodes["feature_idx"], 10**9)),
    ("histogram", lambda m: put(first_categorical(m)["bitset_idx"], 10**9)),
    ("kd", lambda m: put(m._tree.get_arrays()[1], 10**9)),
    ("ball", lambda m: put(m._tree.get_arrays()[2]["idx_end"], 10**9)),
    ("ball", lambda m: put(m._tree.get_arrays()[2]["is_leaf"][-1:], 0)),
    ("svm", lambda m: setattr(m, "_dual_coef_", m._dual_coef_[:, :2].copy())),
]


@pytest.mark.parametrize(("name", "damage"), DAMAGE)
def test_a_damaged_model_is_refused_before_it_predicts(name, damage, tmp_path):
    damage(model := SOUND[name]().fit(X, Y))
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(InputError, match="holds a damaged"):
        load_estimator(tmp_path / "model.skops", False)


def test_trust_does_not_excuse_damage(tmp_path):
    model = make_pipeline(OneHotEncoder(), svm.NuSVC(nu=0.2)).fit(X, Y)
    skops.io.dump(model, tmp_path / "sound.skops")
    put(model[-1].support_vectors_.indices, 10**9)
    skops.io.dump(model, tmp_path / "damaged.skops")
    assert load_estimator(tmp_path / "sound.skops", True).score(X, Y) > 0.5
    with pytest.raises(InputError, match="holds a damaged"):
        load_estimator(tmp_path / "damaged.skops", True)


def test_other_functions_of_a_module_with_trusted_types_need_trust(tmp_path):
    skops.io.dump(FunctionTransformer(model_selection.train_test_split), tmp_path / "model.skops")
    with pytest.raises(InputError, match=r"train_test_split.*--trust-pickle"):
        load_estimator(tmp_path / "model.skops", False)
