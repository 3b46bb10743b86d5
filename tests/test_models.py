import os
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from people import features, make_people, make_pipeline
from sklearn import pipeline
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.svm import LinearSVC

from counterleak import Decision, InputError
from counterleak.core.service import REFUSED
from counterleak.models.builtin import LEARNERS, fit_builtin
from counterleak.models.estimators import wrap
from counterleak.models.loading import load_estimator
from counterleak.models.signature import classes_in, label_positions, schema_for

CLASSIFIERS = {
    "forest": RandomForestClassifier(10, random_state=0),
    "boosting": HistGradientBoostingClassifier(max_iter=10),
    "neighbours": KNeighborsClassifier(),
    "calibrated": CalibratedClassifierCV(LinearSVC()),
    "searched": GridSearchCV(LogisticRegression(), {"tol": [1e-3, 1e-4]}, scoring="roc_auc"),
    "margins only": LinearSVC(),
    "labels only": VotingClassifier([("a", LogisticRegression()), ("b", LinearSVC())]),
    "own threshold": FixedThresholdClassifier(LogisticRegression(), threshold=0.15),
}


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_saved_classifier_decides_as_it_does_itself(name, train, holdout, tmp_path):
    estimator = make_pipeline(CLASSIFIERS[name]).fit(features(train), train.outcome)
    skops.io.dump(estimator, tmp_path / "model.skops")
    model = wrap(load_estimator(tmp_path / "model.skops", False), train, {}, Decision())
    decided = model.predict(features(holdout)).classes
    assert list(np.array(model.schema.classes)[decided]) == list(
        estimator.predict(features(holdout))
    )


@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.parametrize("classes", [("no", "yes"), ("low", "mid", "high")])
def test_built_in_models_learn_from_mixed_columns(name, classes):
    table, unseen = (make_people(1500, seed, classes).assign(empty=np.nan) for seed in (0, 1))
    unseen.loc[0, "job"] = "astronaut"
    schema = schema_for(features(table), {}, classes_in(table.outcome), Decision())
    labels, truth = (label_positions(t.outcome, schema.classes, "") for t in (table, unseen))
    model = fit_builtin(name, schema, features(table), labels, Decision(), np.random.default_rng(0))
    accuracy = (model.predict(features(unseen)).classes == truth).mean()
    assert accuracy > np.bincount(truth).max() / len(truth) + 0.2


def test_rows_that_the_model_cannot_take_are_refused_alone(train):
    rows = train[["income", "age"]]
    estimator = pipeline.make_pipeline(FunctionTransformer(np.log), LogisticRegression())
    model = wrap(estimator.fit(rows, train.outcome), rows, {}, Decision())
    queries = pd.DataFrame({"income": [2e4, -1, np.nan, 1e9], "age": [30, 30, 30, 30]})
    assert list(model.predict(queries).classes == REFUSED) == [False, True, True, False]
    assert (
        model.refusals(queries)[2] == "the model does not accept a missing value in column 'income'"
    )


def test_a_pickle_is_not_even_opened_without_trust(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    (tmp_path / "model.skops").write_bytes(pickle.dumps(Payload()))
    with pytest.raises(InputError, match="--trust-pickle"):
        load_estimator(tmp_path / "model.skops", False)
    assert not (tmp_path / "ran").exists()


def test_a_trusted_pickle_loads(model, tmp_path):
    joblib.dump(model, tmp_path / "model.joblib", compress=3)
    assert list(load_estimator(tmp_path / "model.joblib", True).classes_) == list(model.classes_)


def test_a_skops_file_with_foreign_code_needs_trust(tmp_path):
    skops.io.dump(FunctionTransformer(np.load), tmp_path / "model.skops")
    with pytest.raises(InputError, match=r"numpy\.load.*--trust-pickle"):
        load_estimator(tmp_path / "model.skops", False)
    assert load_estimator(tmp_path / "model.skops", True).func is np.load


def test_misfits_name_their_cause_and_quote_no_value(model, train):
    numbers, labels = train[["income", "age"]], train.outcome
    plain = LogisticRegression().fit(numbers, labels)
    encoder = pipeline.make_pipeline(OneHotEncoder(), LogisticRegression())
    for estimator, rows, cause in [
        (model, train.drop(columns="job"), "missing from the training data: 'job'"),
        (plain, numbers.assign(age=train.debt), "missing values in 'age'"),
        (plain, numbers.assign(age="SECRET"), "text in 'age'"),
        (LogisticRegression().fit(numbers.to_numpy(), labels), train, "2 unnamed features"),
        (encoder.fit(train[["job"]], labels), train.assign(job="SECRET"), "unknown categories"),
        (LogisticRegression(), numbers, "give a fitted scikit-learn classifier"),
        (
            LinearRegression().fit(numbers, train.tenure),
            numbers,
            "LinearRegression with no classes",
        ),
    ]:
        with pytest.raises(InputError, match=cause) as caught:
            wrap(estimator, rows, {}, Decision())
        assert "SECRET" not in str(caught.value)
        assert caught.value.__cause__ is None


def test_a_threshold_applies_to_its_class_and_the_rest_compete():
    probabilities = np.array([[0.15, 0.25, 0.6], [0.1, 0.5, 0.4], [0.12, 0.8, 0.08]])
    rule = Decision(class_=1.0, threshold=0.12)
    assert rule.apply(probabilities, ("1", "2", "3")).tolist() == [0, 1, 0]
