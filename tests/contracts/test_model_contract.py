"""With and without a saved explainer, each kind of model confirms every answer itself."""

import json

import numpy as np
import pandas as pd
import pytest
from libraries import BUILDERS, NUMBERS, TWO, library, numbered, onnx_file, people
from people import make_pipeline
from sklearn import pipeline
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import counterleak
from counterleak import Decision, InputError
from counterleak.explainers import Nice, PrivateNice
from counterleak.models.wrapping import wrap

pytestmark = pytest.mark.slow

# The first job is too rare to be among a private explainer's rows.
JOBS = ["actuary", "teacher", "nurse", "clerk", "driver"]
CUT_OFF = 0.8


def applicants(seed):
    rows, labels = people(TWO, seed)
    rows["job"] = rows.job.cat.set_categories(JOBS)
    rows.loc[:1, "job"] = "actuary"
    return rows, labels


def matrix(rows):
    return rows[NUMBERS].to_numpy(dtype="float32")


def linear(rows, labels):
    return pipeline.make_pipeline(StandardScaler(), LogisticRegression()).fit(matrix(rows), labels)


def named(flags):
    return np.array(TWO)[np.ravel(flags).astype(int)]


def scikit_learn(rows, labels, classes, folder):
    strict = FixedThresholdClassifier(LogisticRegression(), threshold=CUT_OFF)
    model = make_pipeline(strict, unknown="error").fit(rows, labels)
    return model, None, list(rows), model.predict


def scorecard(answer):
    """An object with no `classes_`, whose `predict` gives `answer` of its flags for "yes"."""

    def build(rows, labels, classes, folder):
        inner = linear(rows, labels)

        class Scorecard:
            def predict_proba(self, rows):
                return inner.predict_proba(matrix(rows))

            def predict(self, rows):
                return answer(self.predict_proba(rows)[:, 1] >= CUT_OFF)

        model, yes = Scorecard(), answer(np.array([True]))[0]
        return model, None, NUMBERS, lambda rows: named(model.predict(rows) == yes)

    return build


def function_of_logits(rows, labels, classes, folder):
    inner = linear(rows, labels)

    def model(rows):
        return inner.decision_function(matrix(rows))

    return model, None, NUMBERS, lambda rows: named(model(rows) > 0)


def function_of_classes(rows, labels, classes, folder):
    inner = linear(rows, labels)

    def model(rows):
        return inner.predict(matrix(rows))

    return model, None, NUMBERS, model


def by_job(rows):
    return rows.tenure > np.where(rows.job == "clerk", 5, 24)


def function_of_codes(rows, labels, classes, folder):
    def inputs(rows):
        return np.c_[rows.tenure, rows.job.cat.codes]

    tree = DecisionTreeClassifier(random_state=0).fit(inputs(rows), named(by_job(rows)))

    def model(rows):
        return pd.DataFrame(tree.predict_proba(inputs(rows)), columns=tree.classes_)

    return model, None, ["tenure", "job"], lambda rows: model(rows).idxmax(axis=1).to_numpy()


def xgboost_without_lists(rows, labels, classes, folder):
    """A file as XGBoost wrote them before 3.1."""
    xgboost, columns = library("xgboost"), ["tenure", "job"]

    def data(rows, **more):
        return xgboost.DMatrix(rows[columns], enable_categorical=True, **more)

    trained = xgboost.train({"objective": "binary:logistic"}, data(rows, label=by_job(rows)), 10)
    content = json.loads(trained.save_raw("json"))
    del content["learner"]["gradient_booster"]["model"]["cats"]
    (folder / "model.json").write_text(json.dumps(content))
    model = xgboost.Booster(model_file=folder / "model.json")
    return model, "model.json", columns, lambda rows: named(model.predict(data(rows)) > 0.5)


def xgboost_raw_logits(rows, labels, classes, folder):
    (codes, names), options = numbered(labels, classes), {"objective": "binary:logitraw"}
    model = library("xgboost").XGBClassifier(n_estimators=8, n_jobs=1, **options)
    model.fit(rows[NUMBERS], codes).save_model(folder / "model.json")
    return model, "model.json", NUMBERS, lambda rows: names[model.predict(rows[NUMBERS])]


def lightgbm_subclass(rows, labels, classes, folder):
    class Strict(library("lightgbm").LGBMClassifier):
        def predict(self, X, **options):
            return named(self.booster_.predict(X) >= CUT_OFF)

        def predict_proba(self, X, **options):
            return np.c_[1 - self.booster_.predict(X), self.booster_.predict(X)]

    model = Strict(n_estimators=20, verbose=-1, n_jobs=1).fit(rows, labels)
    return model, None, list(rows), model.predict


def onnx_threshold(rows, labels, classes, folder):
    """The graph's label comes from a cut-off of its own."""
    onnx, runtime = library("onnx"), library("onnxruntime")
    graph = onnx_file(linear(rows, labels), matrix(rows)[:1], folder, options={"zipmap": False})
    for name, value in (("second", np.array([1])), ("cut", np.array([CUT_OFF], "float32"))):
        graph.graph.initializer.append(onnx.numpy_helper.from_array(value, name))
    graph.graph.node.extend(
        [
            onnx.helper.make_node("Gather", ["probabilities", "second"], ["yes"], axis=1),
            onnx.helper.make_node("Greater", ["yes", "cut"], ["flag"]),
            onnx.helper.make_node("Cast", ["flag"], ["approved"], to=onnx.TensorProto.INT64),
        ]
    )
    label = onnx.helper.make_tensor_value_info("approved", onnx.TensorProto.INT64, [None, 1])
    graph.graph.output[0].CopyFrom(label)
    onnx.save(graph, folder / "model.onnx")
    session = runtime.InferenceSession(str(folder / "model.onnx"))
    return graph, "model.onnx", NUMBERS, lambda r: named(session.run(None, {"X": matrix(r)})[0])


def torch_with_predict(rows, labels, classes, folder):
    torch, (scaler, inner) = library("torch"), linear(rows, labels)
    weights = torch.tensor(inner.coef_[0] / scaler.scale_, dtype=torch.float32)
    centre = torch.tensor(scaler.mean_, dtype=torch.float32)

    class Strict(torch.nn.Module):
        def forward(self, inputs):
            return (inputs - centre) @ weights + float(inner.intercept_[0])

        def predict(self, inputs):
            return (self(inputs).sigmoid() >= CUT_OFF).long()

    model = Strict()
    return model, None, NUMBERS, lambda rows: named(model.predict(torch.tensor(matrix(rows))))


READ_CODES = [function_of_codes, xgboost_without_lists]
OTHERS = [
    scikit_learn,
    function_of_logits,
    function_of_classes,
    xgboost_raw_logits,
    lightgbm_subclass,
    onnx_threshold,
    torch_with_predict,
]
MODELS = {build.__name__: build for build in (*BUILDERS, *READ_CODES, *OTHERS)} | {
    "scorecard_of_flags": scorecard(lambda flags: flags),
    "scorecard_of_reversed_numbers": scorecard(lambda flags: 1 - flags.astype(int)),
    "scorecard_of_labels": scorecard(named),
}


def check(result, queries, decide):
    """Just those whom the model turns down get an answer, and the model accepts each answer."""
    found, rejected = result.counterfactuals, queries.index[decide(queries) == "no"]
    assert set(decide(found)) == {"yes"}
    assert set(found.index) <= set(rejected)
    assert len(found) >= 0.9 * len(rejected) > 20


@pytest.mark.parametrize("name", MODELS)
def test_the_users_own_call_confirms_each_answer(name, tmp_path):
    (rows, labels), (queries, _) = applicants(0), applicants(1)
    model, file, columns, decide = MODELS[name](rows, labels, TWO, tmp_path)
    if MODELS[name] in READ_CODES:
        labels = named(by_job(rows))
    rows, queries, saved = rows[columns], queries[columns][:200], tmp_path / "safe.json"
    check(Nice(wanted="yes").fit(model, rows, labels).explain(queries), queries, decide)

    config = {"decision": {"favourable": "yes"}}
    fitted = counterleak.fit(
        model, rows, y_train=labels, save=saved, explainer=PrivateNice(20), config=config
    )
    check(fitted.explain(queries), queries, decide)

    def explain(**config):
        source = model if file is None else tmp_path / file
        return counterleak.explain(
            source, None, queries, explainer=saved, config=config, trust_pickle=True
        )

    if MODELS[name] in READ_CODES:
        with pytest.raises(InputError, match=r"`categories` under \[columns.job\]"):
            explain()
        check(explain(columns={"job": {"categories": JOBS}}), queries, decide)
    else:
        check(explain(), queries, decide)


@pytest.mark.parametrize("build", [xgboost_raw_logits, lightgbm_subclass, onnx_threshold])
def test_a_cut_off_holds_though_no_training_row_shows_it(build, tmp_path):
    rows, labels = applicants(0)
    estimator, _, columns, decide = build(rows, labels, TWO, tmp_path)
    rows, truth = rows[columns], decide(rows)
    seen = wrap(estimator, rows, {}, Decision(), labels).predict(rows)
    clear = seen.classes == seen.probabilities.argmax(axis=1)
    assert not clear.all()
    model = wrap(estimator, rows[clear], {}, Decision(), labels[clear])
    assert list(np.array(model.schema.classes)[model.predict(rows).classes]) == list(truth)
