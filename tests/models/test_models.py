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
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    OneHotEncoder,
    PolynomialFeatures,
)
from sklearn.svm import LinearSVC

from counterleak import Decision, InputError
from counterleak.core.profile import Profile
from counterleak.core.service import REFUSED
from counterleak.explainers import Nice, Scfe
from counterleak.models.builtin import LEARNERS, fit_builtin
from counterleak.models.loading import load_estimator
from counterleak.models.signature import classes_in, label_positions, schema_for
from counterleak.models.structure.network import FastPredictor
from counterleak.models.wrapping import wrap
from counterleak.nets.layers import ACTIVATIONS, Layers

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
@pytest.mark.slow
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


def test_a_skops_file_with_untrusted_code_needs_trust(tmp_path):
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


@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic"])
@pytest.mark.parametrize("classes", [("no", "yes"), ("low", "mid", "high")])
def test_the_fast_predictor_gives_the_probabilities_of_its_pipeline(activation, classes):
    table, unseen = (make_people(400, seed, classes) for seed in (0, 1))
    unseen.loc[0, "job"], unseen.loc[1, "income"] = "astronaut", np.nan
    estimator = make_pipeline(MLPClassifier((8, 8), activation, tol=0.1, random_state=0))
    model = wrap(estimator.fit(features(table), table.outcome), table, {}, Decision())
    profile, values = Profile.with_values(model.schema, features(table))
    predictor = FastPredictor.of(model, profile, values)
    fast = predictor.predict_encoded(*profile.covering(features(unseen))).probabilities
    np.testing.assert_allclose(fast, estimator.predict_proba(features(unseen)), atol=1e-5)


@pytest.mark.parametrize(
    "step", [MinMaxScaler(clip=True), PolynomialFeatures(2, include_bias=False)]
)
def test_a_pipeline_that_is_not_linear_gets_no_fast_predictor(step):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2))).add_prefix("x")
    estimator = pipeline.make_pipeline(step, LogisticRegression()).fit(rows, rows.x0 > rows.x1**2)
    model = wrap(estimator, rows, {}, Decision())
    assert model.network_weights is not None
    assert FastPredictor.of(model, *Profile.with_values(model.schema, rows)) is None


def test_a_rule_that_no_training_row_shows_is_still_honoured():
    class Cautious(LogisticRegression):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.6

    rows = np.concatenate([np.linspace(-3, -1, 50), np.linspace(1, 3, 50)]).reshape(-1, 1)
    estimator = Cautious().fit(rows, rows[:, 0] > 0)
    found = Scfe().fit(estimator, rows).explain(rows[:50]).counterfactuals
    assert estimator.predict(found.to_numpy()).sum() == 50


def test_where_the_fast_predictor_is_wrong_the_model_decides():
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2))).add_prefix("x")

    def flip_far_out(rows):
        return rows.assign(x0=rows.x0.where(rows.x1.abs() < 1000, -rows.x0))

    estimator = pipeline.make_pipeline(FunctionTransformer(flip_far_out), LogisticRegression())
    estimator.fit(rows, rows.x0 > 0)[-1].coef_[0, 1] = 0
    queries = rows[:20].assign(x1=[5000.0, 0.0] * 10)
    found = Nice().fit(estimator, rows).explain(queries).counterfactuals
    assert (estimator.predict(found) != estimator.predict(queries)).all()


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_a_networks_backward_pass_equals_finite_differences(activation):
    rng = np.random.default_rng(0)
    layers = Layers.initial((4, 8, 8, 3), activation, rng)
    rows, nudge, weights = rng.normal(size=(20, 4)), rng.normal(size=(20, 4)), rng.random((20, 3))
    slopes = (layers.with_backward(rows)[1](weights) * nudge).sum(axis=1)
    change = (layers(rows + 1e-6 * nudge) - layers(rows - 1e-6 * nudge)) * weights
    np.testing.assert_allclose(slopes, change.sum(axis=1) / 2e-6, atol=1e-6)
