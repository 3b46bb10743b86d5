"""Boosters are trained again from the settings that their files store."""

import json

import numpy as np
import pytest
from libraries import THREE, TWO, library, people, xgboost_booster, xgboost_classifier

from counterleak import Decision, InputError
from counterleak.models import cloning
from counterleak.models.adapters import adapted
from counterleak.models.cloning import clone_learner
from counterleak.models.loading import load_estimator
from counterleak.models.wrapping import wrap

WORDS = ["job", "branch code", "grade"]


def noisy(classes, seed):
    """Half of the labels are shuffled, so only memorising them gets them right."""
    rows, labels = people(classes, seed)
    shuffled = np.random.default_rng(seed).permutation(labels)
    return rows, labels.where(rows.index % 2 == 0, shuffled)


def lightgbm_file(rows, labels, folder, **settings):
    model = library("lightgbm").LGBMClassifier(verbose=-1, n_jobs=1, **settings)
    model.fit(rows, labels).booster_.save_model(folder / "model.txt")
    return load_estimator(folder / "model.txt", False)


def catboost_file(rows, labels, folder, **settings):
    model = library("catboost").CatBoostClassifier(
        cat_features=WORDS, verbose=0, allow_writing_files=False, thread_count=1, **settings
    )
    model.fit(rows, labels).save_model(str(folder / "model.cbm"))
    return load_estimator(folder / "model.cbm", False)


def positions(model, labels):
    return labels.map(model.schema.classes.index).to_numpy()


def refit(estimator, rows, labels, others, truth):
    model = wrap(estimator, rows, {}, Decision(classes=sorted(set(labels))), labels)
    learn = clone_learner(estimator, model, rows[:0])
    return model, learn(others, positions(model, truth), np.random.default_rng(0))


def confidence(model, rows, labels):
    shares = model.predict(rows).probabilities
    return shares[np.arange(len(rows)), positions(model, labels)].mean()


@pytest.mark.parametrize("classes", [TWO, THREE])
@pytest.mark.parametrize(
    ("build", "settings", "least", "most"),
    [
        (lightgbm_file, {"min_child_samples": 2, "num_leaves": 90, "learning_rate": 0.5}, 0.25, 1),
        (lightgbm_file, {"num_leaves": 2}, -0.05, 0.05),
        (catboost_file, {"depth": 8, "learning_rate": 1, "l2_leaf_reg": 0.1}, 0.12, 1),
        (catboost_file, {"depth": 1, "learning_rate": 0.1}, -0.05, 0.05),
    ],
)
def test_a_refit_overfits_as_much_as_the_file(
    build, settings, least, most, classes, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    first, second = noisy(classes, 0), noisy(classes, 1)
    estimator = build(*first, tmp_path, n_estimators=20, **settings)
    # As from a CSV file: the categories are text, with no list.
    first, second = ((r.astype({"job": object}), labels) for r, labels in (first, second))
    model, again = refit(estimator, *first, *second)
    overfitting = confidence(model, *first) - confidence(model, *second)
    assert least < overfitting < most
    overfitting_again = confidence(again, *second) - confidence(again, *first)
    assert overfitting_again == pytest.approx(overfitting, abs=0.12)
    assert capfd.readouterr() == ("", "")
    assert len(list(tmp_path.iterdir())) == 1


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (lightgbm_file, {"boosting_type": "dart"}),
        (lightgbm_file, {"boosting_type": "rf", "subsample": 0.8, "subsample_freq": 1}),
        (lightgbm_file, {"objective": "multiclassova", "linear_tree": True}),
        (catboost_file, {"class_weights": [1, 2, 1], "grow_policy": "Lossguide", "max_leaves": 9}),
        (catboost_file, {"auto_class_weights": "Balanced", "grow_policy": "Depthwise"}),
        (catboost_file, {"objective": "MultiClassOneVsAll", "bootstrap_type": "Bernoulli"}),
        (catboost_file, {"posterior_sampling": True, "ignored_features": ["tenure"]}),
    ],
)
def test_other_kinds_of_training_are_repeated_with_a_class_missing(build, settings, tmp_path):
    rows, labels = people(THREE)
    estimator, kept = build(rows, labels, tmp_path, n_estimators=12, **settings), labels != "low"
    model, again = refit(estimator, rows, labels, rows[kept], labels[kept])
    assert (again.predict(rows[kept]).classes == positions(model, labels[kept])).mean() > 0.7


def test_a_booster_in_memory_keeps_its_trees_constraints_and_categories():
    lightgbm, (rows, labels) = library("lightgbm"), people(TWO)
    rows["grade"], codes = rows.grade.cat.as_ordered(), (labels == "yes").to_numpy(int)
    settings = {"objective": "binary", "eta": 0.3, "min_child_samples": 3, "verbose": -1}
    settings |= {"mc": [1] + [0] * 7, "interaction_constraints": [[0, 1], [2, 3, 4, 5, 6, 7]]}
    data = lightgbm.Dataset(rows, codes, categorical_feature=["job", "tenure", "branch code"])
    booster = lightgbm.train(settings, data, 15)
    booster.best_iteration = 6
    again = cloning.retrained(adapted(booster), rows, codes, np.random.default_rng(0))
    np.testing.assert_allclose(again.predict(rows), booster.predict(rows), atol=1e-6)


def test_a_file_chooses_no_path_machine_or_device(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, labels = people(TWO)
    codes, rng = (labels == "yes").to_numpy(int), np.random.default_rng(0)
    lightgbm_file(rows, labels, tmp_path, n_estimators=5)
    text = (tmp_path / "model.txt").read_text()
    changes = {"device_type": ("cpu", "gpu"), "early_stopping_round": (0, 1)}
    for name, (old, new) in (changes | {"forcedsplits_filename": ("", "splits.json")}).items():
        assert f"[{name}: {old}]" in text
        text = text.replace(f"[{name}: {old}]", f"[{name}: {new}]")
    booster = library("lightgbm").Booster(model_str=text)
    again = cloning.retrained(adapted(booster), rows, codes, rng)
    assert again.num_trees() == 5
    assert again.params.keys().isdisjoint([*changes, "forcedsplits_filename", "num_machines"])

    model = catboost_file(rows, labels, tmp_path, n_estimators=5, monotone_constraints={"age": 1})
    stored = json.loads(model.get_metadata()["params"])
    extra = {"train_dir": "logs", "allow_writing_files": True, "task_type": "GPU", "od_wait": 1}
    stored["flat_params"] |= extra
    model.get_metadata()["params"] = json.dumps(stored)
    model.save_model("model.cbm")
    model = load_estimator(tmp_path / "model.cbm", False)
    assert model.get_params()["train_dir"] == "logs"
    again = cloning.retrained(adapted(model), rows, codes, rng)
    assert again.tree_count_ == 5
    assert all(again.get_params().get(name) != value for name, value in extra.items())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.cbm", "model.txt"]


@pytest.mark.parametrize("build", [xgboost_classifier, xgboost_booster])
def test_an_xgboost_file_is_not_trained_with_defaults(build, tmp_path):
    rows, labels = people(TWO)
    estimator = load_estimator(tmp_path / build(rows, labels, TWO, tmp_path)[1], False)
    with pytest.raises(InputError, match="XGBoost file does not store its training settings"):
        refit(estimator, rows, labels, rows, labels)


def test_an_xgboost_classifier_that_was_fitted_with_defaults_is_cloned():
    rows, labels = people(TWO)
    estimator = library("xgboost").XGBClassifier(enable_categorical=True, n_jobs=1)
    _, again = refit(estimator.fit(rows, labels == "yes"), rows, labels, rows, labels)
    assert confidence(again, rows, labels) > 0.9
