"""Reading a model as trees or as a linear model gives the model's own probabilities, or None."""

import numpy as np
import pytest
from people import features, make_people, make_pipeline
from sklearn import ensemble, pipeline, preprocessing
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC
from sklearn.tree import DecisionTreeClassifier

from counterleak.core.decision import Decision
from counterleak.core.profile import Profile
from counterleak.models.builtin import fit_builtin
from counterleak.models.structure.reading import read_structure
from counterleak.models.structure.trees import trees_of
from counterleak.models.wrapping import wrap

TWO, THREE = ("declined", "approved"), ("low", "middle", "high")


def lightgbm(**options):
    return pytest.importorskip("lightgbm").LGBMClassifier(n_estimators=8, verbose=-1, **options)


def xgboost(**options):
    kind = pytest.importorskip("xgboost").XGBClassifier
    return kind(n_estimators=8, enable_categorical=True, **options)


def catboost(**options):
    kind = pytest.importorskip("catboost").CatBoostClassifier
    return kind(8, depth=4, verbose=0, allow_writing_files=False, thread_count=1, **options)


def forest():
    return ensemble.RandomForestClassifier(5, max_depth=6, random_state=0)


def behind(numbers, classifier):
    columns = make_column_transformer(
        (pipeline.make_pipeline(SimpleImputer(add_indicator=True), numbers), ["income", "debt"]),
        (preprocessing.OrdinalEncoder(), ["job"]),
        remainder="passthrough",
    )
    return pipeline.make_pipeline(columns, classifier)


def calibrated(classifier, method):
    return CalibratedClassifierCV(classifier, method=method, ensemble=False, cv=2)


ANY_CLASSES = {
    "lightgbm": lightgbm,
    "lightgbm-pipeline": lambda: make_pipeline(lightgbm()),
    "xgboost": lambda: xgboost(max_cat_to_onehot=1),
    "xgboost-dart": lambda: make_pipeline(xgboost(booster="dart", rate_drop=0.3)),
    "catboost": lambda: catboost(cat_features=["job"], max_ctr_complexity=1),
    "catboost-depthwise": lambda: make_pipeline(catboost(grow_policy="Depthwise")),
    "histogram": lambda: ensemble.HistGradientBoostingClassifier(max_iter=8),
    "gradient": lambda: make_pipeline(ensemble.GradientBoostingClassifier(n_estimators=8)),
    "forest": lambda: make_pipeline(forest()),
    "tree": lambda: make_pipeline(DecisionTreeClassifier(random_state=0)),
    "logistic": make_pipeline,
}
TWO_CLASSES = {
    "falling-log": lambda: behind(
        preprocessing.FunctionTransformer(lambda x: -np.log1p(x)), forest()
    ),
    "isotonic": lambda: calibrated(make_pipeline(forest()), "isotonic"),
    "sigmoid": lambda: make_pipeline(calibrated(lightgbm(), "sigmoid")),
    "threshold": lambda: FixedThresholdClassifier(make_pipeline(), threshold=0.2),
    "svm": lambda: make_pipeline(LinearSVC()),
}
UNREADABLE = {
    "mixed-columns": lambda: behind(PCA(), forest()),
    "curved": lambda: behind(preprocessing.FunctionTransformer(np.log1p), LogisticRegression()),
    "linear-leaves": lambda: lightgbm(linear_tree=True),
    "other-family": lambda: make_pipeline(GaussianNB()),
    "mean-of-calibrations": lambda: CalibratedClassifierCV(make_pipeline(), cv=2),
}


def table(count, seed, classes):
    people = make_people(count, seed, classes).astype({"job": "category"})
    return features(people), people.outcome.map(classes.index).to_numpy(int)


def read(make, classes):
    rows, labels = table(600, 0, classes)
    model = wrap(make().fit(rows, labels), rows, {}, Decision())
    profile, values = Profile.with_values(model.schema, rows)
    return read_structure(model, profile, values), model, profile


def assert_same(structure, model, profile, classes):
    rows = table(500, 1, classes)[0]
    scores, truth = structure.scores(profile.encode(rows)), model.predict(rows)
    np.testing.assert_allclose(structure.link(scores), truth.probabilities, atol=1e-5)
    if len(classes) == 2:
        assert ((scores[:, 0] > structure.boundary) == truth.classes).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "classes"),
    [*((name, TWO) for name in ANY_CLASSES | TWO_CLASSES), *((n, THREE) for n in ANY_CLASSES)],
)
def test_the_structure_scores_new_rows_as_the_model_does(name, classes):
    assert_same(*read((ANY_CLASSES | TWO_CLASSES)[name], classes), classes)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", UNREADABLE)
def test_a_model_of_neither_form_gives_none(name):
    assert read(UNREADABLE[name], TWO)[0] is None


@pytest.mark.slow
@pytest.mark.parametrize("name", ["logistic", "forest", "boosting"])
def test_built_in_models_are_read(name):
    rows, labels = table(200, 0, TWO)
    schema = read(make_pipeline, TWO)[1].schema
    model = fit_builtin(name, schema, rows, labels, Decision(), np.random.default_rng(0))
    profile, values = Profile.with_values(schema, rows)
    structure = read_structure(model, profile, values)
    np.testing.assert_allclose(
        structure.link(structure.scores(values)), model.predict(rows).probabilities, atol=1e-5
    )


def test_a_regressor_on_encoded_rows_is_read():
    rows, labels = table(300, 0, TWO)
    profile, values = Profile.with_values(read(make_pipeline, TWO)[1].schema, rows)
    student = ensemble.HistGradientBoostingRegressor(
        max_iter=5, categorical_features=profile.schema.categorical
    ).fit(values, labels)
    scores = trees_of(student, profile).scores(values)
    np.testing.assert_allclose(scores[:, 0], student.predict(values))
