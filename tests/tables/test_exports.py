"""Releases as DiCE and Alibi write them."""

import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from sklearn.model_selection import train_test_split

import counterleak
from counterleak import InputError
from counterleak.auditor.given_release import load_release
from counterleak.core.schema import Schema, infer_kinds
from counterleak.pipeline import Pipeline
from counterleak.serving.function import FunctionExplainer
from counterleak.tables.table import Data

TRAIN, HOLDOUT = (features(make_people(500, seed)) for seed in (1, 2))
NUMBERS = ["income", "age", "tenure"]
JOBS = sorted(set(TRAIN.job))


def load(released, queries=None, train=TRAIN):
    rows, asked = load_release(Pipeline(None, Data(train), None), released, queries)
    return rows.rows, asked and asked.rows


def alibi(found, query=None, **params):
    data = {"cf": None if found is None else {"X": found, "class": 1}}
    data |= {} if query is None else {"orig": {"X": query}}
    return SimpleNamespace(meta={"name": "Counterfactual", "params": params}, data=data)


def as_json(result):
    return json.dumps(vars(result), default=np.ndarray.tolist)


@pytest.mark.parametrize(
    ("name", "rows", "copies", "verdicts"),
    [
        ("kdtree_with_gaps", 31, 28, {"leak"}),
        ("random", 40, 0, {"none-found"}),
        ("random_with_nulls", 18, 0, {"none-found", "inconclusive"}),
    ],
)
@pytest.mark.slow
def test_the_privacy_officer_has_only_an_export(shared_data, name, rows, copies, verdicts):
    adult = pd.read_csv(shared_data / "adult.csv.gz")
    train, test = train_test_split(adult, test_size=0.4, random_state=0)
    path = shared_data.parent / "expected" / "dice_json" / f"{name}.json"
    report = counterleak.audit(None, train, test, released=path)
    found = report.findings.membership
    assert found.verdict in verdicts
    assert (found.access, found.own_records.in_holdout) == ("pairs", 20)
    assert (found.copies.released, found.copies.exact) == (rows, copies)
    assert (len(report.run.features), report.run.left_out["income"]) == (9, "not in the release")


def test_dices_rows_keep_their_queries_where_some_got_none(tmp_path):
    saved = {
        "feature_names": ["AGE", "job"],
        "feature_names_including_target": ["AGE", "y", "job"],
        "test_data": [[[n, 0, "nurse"]] for n in (20, 30, 40, 50)],
        "cfs_list": [[["21", 1, "clerk"], ["22", 1, "nurse"]], None, [], [["51", 1, "driver"]]],
    }
    (path := tmp_path / "dice.json").write_text(json.dumps(saved), "utf-16")
    rows, queries = load(path)
    assert rows.to_numpy().tolist() == [[21, "clerk", 1], [22, "nurse", 1], [51, "driver", 4]]
    assert queries.age.tolist() == [20, 30, 40, 50]
    with pytest.raises(InputError, match=r"queries in .* already"):
        load(path, TRAIN)
    with pytest.raises(InputError, match="as DiCE or Alibi writes it"):
        load(saved | {"cfs_list": [[[1]]] * 4})


def test_alibis_tabular_explanations_name_their_columns_and_codes(tmp_path):
    coded = TRAIN.assign(job=TRAIN.job.map(JOBS.index))[["job", *NUMBERS]].to_numpy(float)
    params = {"feature_names": ["job", *NUMBERS], "category_map": {0: JOBS}}
    (tmp_path / "alibi.json").write_text(as_json(alibi(coded[:3], coded[3:6], **params)))
    rows, queries = load(tmp_path / "alibi.json")
    assert (rows.job.tolist(), rows.cf_query.tolist()) == (TRAIN.job[:3].tolist(), [1, 2, 3])
    assert queries.income.tolist() == TRAIN.income[3:6].tolist()
    assert load(alibi(coded[:3], coded[3:4], **params))[0].cf_query.tolist() == [1, 1, 1]


def test_alibis_bare_arrays_are_the_features_in_order(tmp_path):
    results = [alibi(None), alibi(TRAIN[NUMBERS][:1].to_numpy())]
    (tmp_path / "alibi.jsonl").write_text("\n".join(map(as_json, results)))
    for released in (results, tmp_path / "alibi.jsonl"):
        rows, _ = load(released, HOLDOUT[:2], TRAIN[NUMBERS])
        assert rows.to_numpy().tolist() == [[*TRAIN[NUMBERS].iloc[0], 2]]
    for cause, queries, train in (
        ("3 unnamed values, but there are 6 features", None, TRAIN),
        ("codes .* 'job'", None, TRAIN[["income", "age", "job"]]),
        ("2 explanations .* 5 rows", HOLDOUT[:5], TRAIN[NUMBERS]),
    ):
        with pytest.raises(InputError, match=cause):
            load(results, queries, train)


@pytest.mark.slow
def test_a_function_may_return_a_tools_own_result():
    rows = TRAIN[NUMBERS][10:13]
    schema = Schema(tuple(rows), infer_kinds(rows, {}), ("0", "1"))

    def answer(results):
        return FunctionExplainer(lambda _: results, schema, rows[:0]).answer(rows, np.zeros(3, int))

    results = [alibi([[1.5, 30, 2]]), alibi(None), alibi([[2.5, 40, 3]])]
    assert answer(results).age.to_dict() == {10: 30, 12: 40}
    with pytest.raises(InputError, match="one explanation for each query"):
        answer(results[:2])


@pytest.mark.slow
def test_single_precision_does_not_hide_copies():
    released = TRAIN[:40].astype({"income": "float32", "debt": "float32"})
    report = counterleak.audit(None, TRAIN, HOLDOUT, released=released)
    assert (report.verdict, report.findings.membership.copies.exact) == ("leak", 40)


@pytest.mark.slow
def test_a_release_that_names_training_rows_is_never_cleared():
    train, holdout, others = (
        make_people(700, part).assign(id=np.arange(700) + 1_000 * (part + 1)) for part in range(3)
    )
    # One sound audit in twenty raises a false alarm, so up to three releases are tried.
    releases = (make_people(700, seed).assign(id=others.id) for seed in (2, 3, 4))
    verdicts = (counterleak.audit(None, train, holdout, released=each).verdict for each in releases)
    assert "none-found" in verdicts
    named = others.assign(id=train.id)
    assert counterleak.audit(None, train, holdout, released=named).verdict == "leak"
