"""A small fitted model from each library, with its file and its own way to decide."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from sklearn import pipeline
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder, StandardScaler

TWO, THREE = ("no", "yes"), ("low", "mid", "high")
JOBS = pd.CategoricalDtype(["teacher", "nurse", "clerk", "driver"])
NUMBERS = ["income", "age", "tenure"]


def library(name):
    return __import__(name) if os.environ.get("REQUIRE_EXTRAS") else pytest.importorskip(name)


def people(classes, seed=0):
    """Categories in no sorted order, digits that are text, codes, and a name with a space."""
    table = make_people(700, seed, classes).rename(columns={"debt": "debt ratio"})
    rows = features(table).astype({"job": JOBS, "income": "float32", "age": "int8"})
    merit = table.outcome.map({label: n for n, label in enumerate(classes)}) + table.age % 2
    rows["branch code"] = pd.Categorical("00" + merit.astype(str), ["003", "000", "002", "001"])
    rows["grade"] = pd.Categorical(table.tenure // 10 * 5, [10, 0, 5])
    return rows, table.outcome


def numbered(labels, classes):
    """Numbered backwards, as by someone who called the bad outcome 1."""
    return labels.map({label: n for n, label in enumerate(classes[::-1])}), np.array(classes[::-1])


# Each builder returns the model, a file of it, the columns it reads and its own way to decide.


def xgboost_classifier(rows, labels, classes, folder):
    codes, names = numbered(labels, classes)
    model = library("xgboost").XGBClassifier(
        n_estimators=60, early_stopping_rounds=2, enable_categorical=True, n_jobs=1
    )
    model.fit(rows[:500], codes[:500], eval_set=[(rows[500:], codes[500:])], verbose=False)
    model.save_model(folder / "model.json")
    return model, "model.json", list(rows), lambda rows: names[model.predict(rows)]


def xgboost_booster(rows, labels, classes, folder):
    xgboost, (codes, names) = library("xgboost"), numbered(labels, classes)
    options = {"objective": "multi:softmax", "num_class": len(classes), "nthread": 1}
    model = xgboost.train(options, xgboost.DMatrix(rows, codes, enable_categorical=True), 15)
    model.save_model(folder / "model.ubj")

    def decide(rows):
        return names[model.predict(xgboost.DMatrix(rows, enable_categorical=True)).astype(int)]

    return model, "model.ubj", list(rows), decide


def lightgbm_classifier(rows, labels, classes, folder):
    model = library("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    model.fit(rows, labels).booster_.save_model(folder / "model.txt")
    return model, "model.txt", list(rows), model.predict


def catboost_classifier(rows, labels, classes, folder):
    words = ["job", "branch code", "grade", "owner"]
    model = library("catboost").CatBoostClassifier(
        30, cat_features=words, verbose=0, allow_writing_files=False, thread_count=1
    )
    model.fit(rows, labels).save_model(str(folder / "model.cbm"))
    return model, "model.cbm", list(rows), lambda rows: model.predict(rows).ravel()


def torch_network(rows, labels, classes, save):
    torch, (codes, names) = library("torch"), numbered(labels, classes)
    torch.manual_seed(0)
    inputs = torch.tensor(rows[NUMBERS].to_numpy(dtype="float32"))
    outputs = 1 if len(classes) == 2 else len(classes)
    layers = [torch.nn.BatchNorm1d(3), torch.nn.Linear(3, 16), torch.nn.Tanh(), torch.nn.Dropout()]
    model = torch.nn.Sequential(*layers, torch.nn.Linear(16, outputs))
    optimiser = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(80):
        logits = torch.nn.functional.pad(model(inputs), (len(classes) - outputs, 0))
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(logits, torch.tensor(codes.to_numpy())).backward()
        optimiser.step()
    with warnings.catch_warnings(action="ignore"):
        save(torch, model.eval(), inputs[:2].clone())

    def decide(rows):
        logits = model.eval()(torch.tensor(rows[NUMBERS].to_numpy(dtype="float32")))
        return names[torch.nn.functional.pad(logits, (len(classes) - outputs, 0)).argmax(1)]

    return model.train(), "model.pt", NUMBERS, decide


def torch_pickled(rows, labels, classes, folder):
    return torch_network(rows, labels, classes, lambda t, m, _: t.save(m, folder / "model.pt"))


def torch_script(rows, labels, classes, folder):
    def save(torch, model, _):
        torch.jit.script(model).save(str(folder / "model.pt"))

    return torch_network(rows, labels, classes, save)


def torch_exported(rows, labels, classes, folder):
    def save(torch, model, example):
        shapes = ({0: torch.export.Dim("rows")},)
        with (folder / "model.pt").open("wb") as file:
            torch.export.save(torch.export.export(model, (example,), dynamic_shapes=shapes), file)

    return torch_network(rows, labels, classes, save)


def onnx_file(fitted, example, folder, **options):
    with warnings.catch_warnings(action="ignore"):
        graph = library("skl2onnx").to_onnx(fitted, example, **options)
    (folder / "model.onnx").write_bytes(graph.SerializeToString())
    return graph


def onnx_columns(rows, labels, classes, folder):
    names = ["income", "job", "branch code", "grade"]
    plain = {"job": object, "branch code": object, "grade": "int64"}
    columns = make_column_transformer((StandardScaler(), ["income"]), (OneHotEncoder(), names[1:]))
    fitted = pipeline.make_pipeline(columns, LogisticRegression())
    fitted.fit(rows[names].astype(plain), labels)
    graph = onnx_file(fitted, rows[names].astype(plain)[:1], folder)
    return graph, "model.onnx", names, lambda rows: fitted.predict(rows[names].astype(plain))


def onnx_matrix(rows, labels, classes, folder):
    def matrix(rows):
        return rows[NUMBERS].to_numpy(dtype="float32")

    fitted = pipeline.make_pipeline(StandardScaler(), LogisticRegression())
    onnx_file(fitted.fit(matrix(rows), labels), matrix(rows)[:1], folder, options={"zipmap": False})
    session = library("onnxruntime").InferenceSession(str(folder / "model.onnx"))
    return session, "model.onnx", NUMBERS, lambda rows: session.run(None, {"X": matrix(rows)})[0]


BUILDERS = [
    xgboost_classifier,
    xgboost_booster,
    lightgbm_classifier,
    catboost_classifier,
    torch_pickled,
    torch_script,
    torch_exported,
    onnx_columns,
    onnx_matrix,
]
