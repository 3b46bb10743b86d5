"""Tables as files, frames and arrays."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import counterleak
from counterleak import InputError
from counterleak.core.dtypes import cast_like


def findings(source, holdout=None, **options):
    options = {"target": "outcome", "checks": "membership"} | options
    return counterleak.audit("logistic", source, holdout, **options).findings


@pytest.fixture(scope="module")
def table():
    return make_people(400, 0)


@pytest.mark.slow
def test_a_file_gives_the_same_findings_as_the_frame_however_it_was_saved(table, tmp_path):
    rows = table.assign(job=" " + table.job.replace("clerk", "cafe\u0301 clerk"), age=table.age / 1)
    text = (
        rows.rename(columns={"outcome": "Outcome"})
        .iloc[:, ::-1]
        .to_csv(sep=";", decimal=",", na_rep="?")
    )
    (tmp_path / "table").write_bytes(f"Loans 2024\n\n{text};;;;;;;\n".encode("utf-16"))
    # The charts of distributions are labelled with the file's own spelling of each category.
    found, clean = (
        replace(
            each, checks=each.checks | {"membership": replace(each.membership, distributions=())}
        )
        for each in map(findings, (tmp_path / "table", table.replace("clerk", "café clerk")))
    )
    assert found == clean


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(debt="$" + t.debt.astype(str)), "'debt'.*looks numeric.*a unit"),
        (lambda t: t.assign(age=t.age.astype(str).where(t.index != 6, "old")), "row 7 holds text"),
        (lambda t: t.assign(debt=np.inf), "'debt'.*row 1 .*infinity"),
        (lambda t: t.assign(outcome=t.outcome.shift()), "target is empty in 1 "),
        (lambda t: t.assign(outcome=t.income), "at most 100 classes"),
        (lambda t: t[:0], "no rows in"),
    ],
)
def test_a_column_that_cannot_be_used_names_its_cause(change, cause, table, tmp_path):
    change(table).to_csv(tmp_path / "table", index=False)
    with pytest.raises(InputError, match=cause):
        findings(tmp_path / "table")


@pytest.mark.slow
def test_the_holdout_is_matched_to_training_by_name_and_kind(table, tmp_path):
    codes = {"clerk": "1", "driver": "2", "nurse": "3", "teacher": "X"}
    train = table.assign(job=table.job.map(codes))
    holdout = make_people(300, 1).query("job != 'teacher'")
    holdout = holdout.assign(job=holdout.job.map(codes))
    holdout.iloc[:, ::-1].assign(extra=1).to_csv(tmp_path / "holdout.csv", index=False)
    assert findings(train, tmp_path / "holdout.csv") == findings(train, holdout)


@pytest.mark.slow
def test_a_pipeline_says_which_columns_it_needs_and_how_it_spells_them(tmp_path):
    def prepared(seed):
        rows = make_people(500, seed)
        return rows.assign(
            id=[f"case {seed}-{n}" for n in rows.index],
            day=pd.Timestamp(0),
            branch="00" + (rows.age % 3).astype(str),
            grade=rows.tenure // 10 * 5,
        )

    train, holdout = prepared(0), prepared(1)
    columns = make_column_transformer(
        (StandardScaler(), ["income", "age"]),
        (make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder()), ["grade"]),
        (OneHotEncoder(handle_unknown="ignore"), ["branch", "job"]),
    )
    model = make_pipeline(columns, LogisticRegression()).fit(train, train.outcome)
    for name, rows in (("train", train), ("holdout", holdout)):
        rows.assign(job=" " + rows.job).to_csv(tmp_path / name, index=False)

    options = {"target": "outcome", "checks": "membership"}
    report = counterleak.audit(model, tmp_path / "train", tmp_path / "holdout", **options)
    assert report.run.features == {"income": "numeric", "age": "integer"} | dict.fromkeys(
        ["job", "branch", "grade"], "categorical"
    )
    assert report.findings.decision.accuracy == model.score(holdout, holdout.outcome)
    assert report.findings == counterleak.audit(model, train, holdout, **options).findings


@pytest.mark.slow
def test_declared_kinds_and_chosen_features_are_used(table):
    config = {"columns": {"tenure": {"kind": "categorical"}}}
    report = counterleak.audit(
        "logistic", table, target="outcome", features=["tenure", "income"], config=config
    )
    assert report.run.features == {"tenure": "categorical", "income": "numeric"}


@pytest.mark.slow
def test_arrays_may_come_with_separate_labels(table):
    rows, labels = table[["income", "age", "tenure"]].to_numpy() / 1e2, table.outcome.to_numpy()
    model = LogisticRegression().fit(rows[:250], labels[:250])
    report = counterleak.audit(
        model, rows[:250], rows[250:], y_train=labels[:250], y_holdout=labels[250:]
    )
    assert report.findings.decision.accuracy == model.score(rows[250:], labels[250:])
    assert report.verdict == "leak"


@pytest.mark.slow
def test_several_classes_and_only_categories():
    table = make_people(900, 0, classes=(3, 1, 2))
    words = features(table).round(-1).assign(income=table.income // 3000).astype("category")
    report = counterleak.audit("boosting", words, y_train=table.outcome, max_targets=60)
    assert set(report.run.features.values()) == {"categorical"}
    assert report.findings.extraction.balanced_floor == pytest.approx(1 / 3)
    assert report.findings.explanations.validity == 1


@pytest.mark.parametrize("model", ["mlp", "forest"])
@pytest.mark.slow
def test_the_seed_alone_decides_the_report_and_inputs_stay_untouched(model, table):
    before = table.copy()
    first, again, other = (
        json.dumps(
            counterleak.audit(
                model, table, target="outcome", seed=seed, checks="membership", max_targets=100
            ).to_dict()["membership"]
        )
        for seed in (1, 1, 2)
    )
    assert first == again != other
    pd.testing.assert_frame_equal(table, before)


@pytest.mark.slow
def test_each_check_gives_the_same_figures_alone(leak_report, model, train, holdout):
    for check in ("membership", "extraction"):
        alone = counterleak.audit(model, train, holdout, target="outcome", checks=[check])
        assert alone.to_dict()[check] == leak_report.to_dict()[check]


def test_a_cast_never_changes_a_value():
    template = pd.DataFrame({"a": [1], "b": [1], "c": [1], "d": [True]}).astype({"a": "int8"})
    rows = pd.DataFrame({"a": [300.0], "b": [2.5], "c": [7.0], "d": pd.Categorical([np.nan])})
    cast = cast_like(rows, template)
    assert cast.iloc[0].tolist()[:3] == [300, 2.5, 7]
    assert cast.c.dtype == "int64"
    assert cast.d.isna().all()
