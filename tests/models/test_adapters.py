"""Each library's models, as objects and from their own files, against the library's own answers."""

import sys
import warnings

import numpy as np
import pandas as pd
import pytest
from libraries import (
    BUILDERS,
    NUMBERS,
    THREE,
    TWO,
    catboost_classifier,
    library,
    lightgbm_classifier,
    numbered,
    onnx_columns,
    onnx_matrix,
    people,
    torch_pickled,
    xgboost_booster,
    xgboost_classifier,
)
from people import KINDS, features, make_pipeline

import counterleak
from counterleak import Config, Decision, InputError
from counterleak.core.service import REFUSED
from counterleak.explainers import Nice, Scfe
from counterleak.models.cloning import clone_learner
from counterleak.models.wrapping import wrap
from counterleak.pipeline.model_source import open_model
from counterleak.tables.table import load_table


@pytest.mark.parametrize("classes", [TWO, THREE], ids=["two", "three"])
@pytest.mark.parametrize("build", BUILDERS)
@pytest.mark.slow
def test_an_object_and_its_file_decide_as_the_library_does(build, classes, tmp_path):
    (rows, labels), (unseen, _) = people(classes), people(classes, seed=1)
    model, file, columns, decide = build(rows, labels, classes, tmp_path)
    given = wrap(model, rows[columns], {}, Decision(), labels)
    decided = np.array(given.schema.classes)[given.predict(unseen[columns]).classes]
    assert list(decided) == list(decide(unseen))

    # A CSV file keeps no dtype and no list of categories, so those must come from the model.
    for name, table in (("train", rows), ("unseen", unseen)):
        table[columns].assign(outcome=labels).to_csv(tmp_path / name, index=False)
    source = open_model(tmp_path / file, trust_pickle=file == "model.pt")
    train, later = (
        load_table(tmp_path / name, None, "outcome", name, source.text_columns)
        for name in ("train", "unseen")
    )
    loaded, _ = source.bind(train, Config())
    predictions = loaded.predict(loaded.schema.select(later.rows, "unseen"))
    assert list(np.array(loaded.schema.classes)[predictions.classes]) == list(decided)
    kinds = dict(zip(loaded.schema.columns, loaded.schema.kinds, strict=True))
    assert kinds.get("grade", "categorical") == "categorical"


@pytest.mark.parametrize("build", [*BUILDERS[:1], *BUILDERS[2:5], onnx_columns])
@pytest.mark.slow
def test_every_explainer_leads_into_the_wanted_class_of_every_library(build, tmp_path):
    (rows, labels), (queries, _) = people(THREE), people(THREE, seed=1)
    model, _, columns, decide = build(rows, labels, THREE, tmp_path)
    queries = queries[columns][:60]
    for kind in (each for name, each in KINDS.items() if not name.startswith("countergan-")):
        result = kind(wanted="high").fit(model, rows[columns], labels).explain(queries)
        found = result.counterfactuals
        assert set(decide(found)) == {"high"}
        assert len(found) >= 0.9 * (decide(queries) != "high").sum()
        pd.testing.assert_series_equal(found.dtypes, queries.dtypes)


@pytest.mark.parametrize(
    "build", [xgboost_booster, catboost_classifier, torch_pickled, onnx_matrix]
)
@pytest.mark.slow
def test_a_model_file_is_audited_in_silence(build, tmp_path, monkeypatch, capfd):
    (rows, labels), (unseen, truth) = people(TWO), people(TWO, seed=1)
    _, file, columns, decide = build(rows, labels, TWO, tmp_path)
    monkeypatch.chdir(tmp_path)
    report = counterleak.audit(
        file, rows[columns], unseen[columns], y_train=labels, y_holdout=truth,
        checks="membership", max_targets=100, trust_pickle=True,
    )  # fmt: skip
    assert report.findings.decision.accuracy == (decide(unseen) == truth).mean()
    assert report.findings.explanations.validity == 1
    assert capfd.readouterr() == ("", "")
    assert [path.name for path in tmp_path.iterdir()] == [file]


def test_shadows_of_a_model_with_numbered_classes_keep_its_names():
    rows, labels = people(THREE)
    codes, names = numbered(labels, THREE)
    estimator = library("xgboost").XGBClassifier(n_estimators=9, enable_categorical=True, n_jobs=1)
    model = wrap(estimator.fit(rows, codes), rows, {}, Decision(), labels)
    shadow = clone_learner(estimator, model, rows[:0])(
        rows, codes.to_numpy(), np.random.default_rng(0)
    )
    assert shadow.schema.classes == tuple(names)
    assert (shadow.predict(rows).classes == codes).mean() > 0.8


@pytest.mark.slow
def test_a_torch_module_gives_its_own_gradient_and_keeps_its_mode(tmp_path):
    rows, labels = people(TWO)
    model, *_ = torch_pickled(rows, labels, TWO, tmp_path)
    passes = []
    model.register_full_backward_hook(lambda *_: passes.append(1))
    explainer = Scfe().fit(model, rows[NUMBERS], labels)
    passes.clear()
    assert explainer.explain(rows[NUMBERS][:20]).failures.empty
    assert passes
    assert model.training


@pytest.mark.slow
def test_a_torch_file_needs_trust_and_a_whole_network(tmp_path):
    torch = library("torch")
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "weights.pt")
    with pytest.raises(InputError, match="--trust-pickle"):
        open_model(tmp_path / "weights.pt", False)
    with pytest.raises(InputError, match="weights without their network"):
        open_model(tmp_path / "weights.pt", True)


@pytest.mark.parametrize(
    "build", [xgboost_classifier, lightgbm_classifier, catboost_classifier, onnx_matrix]
)
def test_a_file_that_was_cut_short_is_refused(build, tmp_path):
    _, file, _, _ = build(*people(TWO), TWO, tmp_path)
    content = (tmp_path / file).read_bytes()
    (tmp_path / file).write_bytes(content[: len(content) // 2])
    with pytest.raises(InputError, match=file):
        open_model(tmp_path / file, False)


def test_a_missing_library_names_its_extra(tmp_path, monkeypatch):
    (tmp_path / "model.cbm").write_bytes(b"CBM1")
    monkeypatch.setitem(sys.modules, "catboost", None)
    with pytest.raises(InputError, match="'catboost' extra"):
        open_model(tmp_path / "model.cbm", False)


def test_regressors_are_refused():
    rows, _ = people(TWO)
    for model in (
        library("xgboost").XGBRegressor(n_estimators=2),
        library("lightgbm").LGBMRegressor(n_estimators=2, verbose=-1),
        library("catboost").CatBoostRegressor(2, verbose=0, allow_writing_files=False),
    ):
        with pytest.raises(InputError, match="no classes"):
            wrap(model, rows[NUMBERS], {}, Decision())
        with pytest.raises(InputError, match="no classes"):
            wrap(model.fit(rows[NUMBERS], rows.age), rows[NUMBERS], {}, Decision())


def test_xgboost_refuses_only_the_row_with_a_new_category(tmp_path):
    rows, labels = people(TWO)
    model = wrap(xgboost_classifier(rows, labels, TWO, tmp_path)[0], rows, {}, Decision())
    queries = rows[:3].assign(job=["nurse", "astronaut", "clerk"])
    assert list(model.predict(queries).classes == REFUSED) == [False, True, False]


def test_lightgbm_lists_find_their_columns_when_one_is_ordered(tmp_path):
    rows, labels = people(TWO)
    rows["grade"] = rows.grade.cat.as_ordered()
    model, file, _, _ = lightgbm_classifier(rows, labels, TWO, tmp_path)
    plain = rows.astype({"job": str, "branch code": str, "grade": int})
    loaded = wrap(open_model(tmp_path / file, False).estimator, plain, {}, Decision(), labels)
    np.testing.assert_allclose(loaded.predict(plain).probabilities, model.predict_proba(rows))


@pytest.mark.slow
def test_a_lightgbm_pipeline_is_audited_at_its_cut_off(train, holdout):
    booster = library("lightgbm").LGBMClassifier(n_estimators=20, verbose=-1, n_jobs=1)
    model = make_pipeline(booster).fit(features(train), train.outcome)
    config = {"decision": {"class": "declined", "threshold": 0.3, "favourable": "approved"}}
    report = counterleak.audit(
        model, train, holdout, target="outcome", config=config, checks="membership"
    )
    with warnings.catch_warnings(action="ignore"):
        rejected = (model.predict_proba(features(holdout))[:, 1] >= 0.3).mean()
    assert report.findings.decision.rejected == rejected
    assert report.findings.explanations.validity == 1


FUNCTIONS = {
    "probabilities": lambda model: lambda rows: model.predict_proba(rows)[:, ::-1],
    "named": lambda model: (
        lambda rows: pd.DataFrame(model.predict_proba(rows), None, model.classes_)
    ),
    "one probability": lambda model: lambda rows: model.predict_proba(rows)[:, 0],
    "logit": lambda model: lambda rows: model.decision_function(rows),
    "labels": lambda model: lambda rows: list(model.predict(rows)),
    "flags": lambda model: lambda rows: (model.predict(rows) == "approved").astype(int),
    "method": lambda model: model.predict_proba,
}


@pytest.mark.parametrize("form", FUNCTIONS)
def test_a_function_may_answer_in_any_usual_form(form, model, train, holdout):
    queries = features(holdout)[:50]
    explainer = Nice(wanted="approved").fit(FUNCTIONS[form](model), features(train), train.outcome)
    found = explainer.explain(queries).counterfactuals
    assert list(found.index) == list(queries.index[model.predict(queries) == "declined"])
    assert set(model.predict(found)) == {"approved"}


def test_a_function_of_arrays_gets_arrays():
    rows = np.random.default_rng(0).normal(size=(200, 3))
    found = Scfe().fit(lambda a: a[:, 0] - a[:, 1], rows).explain(rows[:20]).counterfactuals
    assert ((found.x0 > found.x1) != (rows[:20, 0] > rows[:20, 1])).all()


def test_outputs_that_no_label_matches_need_their_names(train):
    rows = features(train)

    def unrelated(rows):
        return (rows.income.to_numpy() * 100).round() % 2 * 0.8 + 0.1

    with pytest.raises(InputError, match="which is which"):
        wrap(unrelated, rows, {}, Decision(), train.outcome)
    rule = Decision(classes=("declined", "approved"))
    assert wrap(unrelated, rows, {}, rule, train.outcome).schema.classes == rule.classes
    with pytest.raises(InputError, match="needs 2 distinct names"):
        wrap(unrelated, rows, {}, Decision(classes=("a", "b", "c")))


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda rows: 0.5, "one class, one probability"),
        (lambda rows: rows.income, "neither probabilities nor logits"),
        (lambda rows: rows.debt.clip(0, 1), "missing values in 'debt'"),
        (lambda rows: rows.absent, "does not fit the data"),
        ("text", "str with no classes"),
    ],
)
def test_a_function_that_is_no_classifier_names_the_cause(function, cause, train):
    with pytest.raises(InputError, match=cause):
        wrap(function, features(train), {}, Decision())
