"""Which columns are features, one schema for every table, and `init`."""

import json
import tomllib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from people import features, make_people, make_pipeline
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import counterleak
from counterleak import Config, InputError
from counterleak.cli import app
from counterleak.pipeline.model_source import open_model
from counterleak.pipeline.training import load_training, text_columns_of
from counterleak.tables.categories import respell, usual_spellings
from counterleak.tables.column_types import recognise
from counterleak.tables.table import Data, load_table

COUNT = 400
RNG = np.random.default_rng(0)
DAYS = pd.Series(pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 900, COUNT), "D"))


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


def loaded(rows, model=None, features=None, **config):
    source = open_model(model, trust_pickle=False)
    return load_training(
        source, Data(rows, None, None, None, "outcome", features, None), Config.parse(config)
    )


@pytest.fixture
def table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make_people(COUNT, 0).replace("clerk", "café clerk")
    notes = [f"rang about case {n}" for n in range(COUNT)]
    rows = rows.assign(loan=RNG.permutation(COUNT) + 7_000, opened=DAYS, note=notes)
    rows.to_csv("train.csv")
    return rows


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("x", RNG.permutation(3 * COUNT)[:COUNT], "an ID"),
        ("x", RNG.integers(10**11, 10**12, COUNT), "an ID"),
        ("customerID", RNG.integers(0, 150, COUNT), "an ID"),
        ("account no.", RNG.integers(0, 10**7, COUNT), "an ID"),
        ("x", [f"k{n}" for n in range(COUNT)], "an ID"),
        ("x", DAYS, "a date"),
        ("x", DAYS.dt.strftime("%d.%m.%Y %H:%M"), "a date"),
        ("x", DAYS.dt.strftime("%b-%Y"), "a date"),
        ("x", DAYS.dt.strftime("%Y%m%d").astype(int), "a date"),
        ("x", (DAYS - pd.Timestamp("1899-12-30")).dt.days, "a date"),
        ("created_at", RNG.uniform(1.6e9, 1.7e9, COUNT), "a date"),
        ("x", [f"rang about case {n}" for n in range(COUNT)], "free text"),
        ("FirstName", ["Ann", "Bo", "Cy", "Di"] * 100, "a name"),
        ("customer_last_name", ["Ng", "Roy"] * 200, "a name"),
        ("Surname", ["Ng", "Roy"] * 200, "a name"),
        ("name", [f"{a}{b}" for a in "ABCDE" for b in "aeiou"] * 16, "a name"),
        ("product_name", ["gold", "basic"] * 200, None),
        ("last_name_length", np.arange(COUNT) % 9, None),
        ("weight", RNG.choice(1_500_000, COUNT, replace=False), None),
        ("amount_paid", RNG.lognormal(20, 1, COUNT), None),
        ("branch_id", RNG.integers(0, 12, COUNT), None),
        ("zip", RNG.integers(43_000, 46_000, COUNT), None),
        ("days_to_date", RNG.integers(0, 900, COUNT), None),
        ("x", RNG.choice(["10-12", "13-15", "May", "1.2.3"], COUNT), None),
    ],
)
def test_ids_dates_and_prose_are_told_from_features(name, cells, expected):
    assert recognise(name, pd.Series(cells)) == expected


@pytest.mark.slow
def test_no_real_feature_is_mistaken(shared_data):
    for path in shared_data.glob("*.csv.gz"):
        rows = pd.read_csv(path, nrows=5_000)
        for part in (rows, rows[:200]):
            assert not {name for name, column in part.items() if recognise(name, column)}


@pytest.mark.slow
def test_what_is_left_out_is_shown_and_changes_nothing(table):
    result = run("audit train.csv --target outcome --fit logistic --checks membership --out .")
    report = json.loads(Path("report.json").read_text())
    left_out = {"loan": "an ID", "opened": "a date", "note": "free text", "Unnamed: 0": "no name"}
    assert report["run"]["left_out"] == left_out
    for name, reason in left_out.items():
        assert f"'{name}' ({reason})" in " ".join(result.stdout.split())
        assert f"<bdi>{name}</bdi> ({reason})" in Path("report.html").read_text("utf-8")
    clean = counterleak.audit("logistic", table.iloc[:, :7], target="outcome", checks="membership")
    assert report["membership"] == clean.to_dict()["membership"]


def test_the_user_and_the_model_overrule_what_is_recognised(table):
    assert "loan" in loaded(table, columns={"loan": {"kind": "integer"}}).rows
    assert list(loaded(table, features="LOAN,age").rows) == ["loan", "age"]
    assert loaded(table, columns={"Age": {"feature": False}}).left_out["Age"] == "by the config"
    rows, notes = table[["age", "loan", "tenure"]], []
    named = LogisticRegression().fit(rows / 100, table.outcome)
    counterleak.explain(named, table, rows[:1], explainer="nice", notify=notes.append)
    assert notes[-1] == "Column 'loan' looks like an ID, but is used as a feature."
    unnamed = LogisticRegression().fit(rows[["age", "tenure"]].to_numpy(), table.outcome)
    assert list(loaded(rows.assign(outcome=table.outcome), unnamed).rows) == ["age", "tenure"]


def test_an_array_of_queries_may_keep_the_column_that_is_left_out(table):
    rows = table[["loan", "age", "tenure"]].to_numpy()
    result = counterleak.explain(
        "logistic", rows, rows[:3], y_train=table.outcome, explainer="nice"
    )
    assert result.counterfactuals.x0.tolist() == table.loan[:3].tolist()


def test_a_respelt_category_is_the_same_but_another_code_is_not():
    same = ["Self-employed"] * 3 + ["self employed", "SELF\u2013EMPLOYED.", "\uff33elf_employed "]
    same += ["Café"] * 2 + ["Cafe\u0301"] + ["yes"] * 2 + ["Yes"] + ["F"] * 20 + ["f"]
    apart = ["A+", "A-", "A", "Aa", "AA", "<=50K", ">50K", "1-2", "1.2", "12", "012", "C", "C++"]
    rows = pd.DataFrame({"x": same + apart})
    found = respell(rows, usual_spellings(rows)).x
    assert list(found.unique()) == ["Self-employed", "Café", "yes", "F", *apart]


def test_spellings_that_the_model_tells_apart_stay_apart(table):
    rows = table.iloc[:, :7].assign(job=table.job.where(table.index % 5 > 0, table.job.str.upper()))
    model, notes = make_pipeline().fit(features(rows), rows.outcome), []
    _, spellings = open_model(model, False).bind(loaded(rows, model), Config())
    assert respell(rows, spellings).job.nunique() == 8
    options = {"target": "outcome", "explainer": "nice", "notify": notes.append}
    for each in (model, "logistic"):
        counterleak.explain(each, rows, rows[:1], **options)
    assert notes == ["Different spellings of a category were read as one in 'job'."]


def test_another_table_takes_the_names_types_and_spellings_of_training(table):
    rows = table.iloc[:, :7].astype({"income": "float32"})
    rows = rows.assign(branch="00" + (rows.age % 3).astype(str), cover=["None", "full"] * 200)
    rows["job"] = rows.job.where(rows.tenure > 2)
    other = rows.assign(
        branch=rows.branch.astype(int),
        owner=rows.owner.map({True: "Yes", False: "No"}),
        job=rows.job.str.upper().fillna("?"),
        outcome=rows.outcome.str.title() + ".",
    )
    other.rename(columns=str.upper).iloc[:, ::-1].to_csv("other.csv", sep=";", decimal=",")
    train = loaded(rows)
    text = text_columns_of(open_model(None, False), train)
    holdout = load_table("other.csv", None, "outcome", "", text, like=train)
    train, holdout = (each.spelt_like(train, list(train.rows)) for each in (train, holdout))
    pd.testing.assert_frame_equal(holdout.rows, train.rows, check_exact=True)
    assert holdout.labels.tolist() == train.labels.tolist()


def test_a_person_is_the_same_with_or_without_zeros_in_front():
    tables = [load_table(pd.DataFrame({"who": [who]}), None, None, "", {}) for who in (17, "0017")]
    assert {each.with_person_and_group("WHO", None).person_names()[0] for each in tables} == {"17"}


def test_a_name_that_could_be_either_of_two_is_not_matched(table):
    with pytest.raises(InputError, match="no column 'AGE'"):
        loaded(table.assign(Age=1), features="AGE")


@pytest.mark.parametrize("columns", [slice(None), ["note", "note", "job"], ["note", "opened"]])
@pytest.mark.parametrize("options", ["--target outcome", "--released ok.csv --holdout ok.csv"])
def test_no_cell_of_a_file_without_a_header_is_shown(columns, options, table):
    table.to_csv("ok.csv")
    table.loc[:, columns].to_csv("bare.csv", header=False, index=False)
    message = run(f"audit bare.csv {options}").output
    assert "header" in message or "same name" in message or "left as a feature" in message
    assert not [cell for cell in table.iloc[0].astype(str) if len(cell) > 2 and cell in message]


@pytest.mark.parametrize(
    "line",
    [
        "init",
        "audit --checks membership --config absent.toml",
        "compare --explainer nice --features absent",
        "fit --save saved.json --features absent",
        "explain --queries train.csv --explainer nice --fit logistic",
    ],
)
def test_every_command_takes_an_encoding(line, table):
    table.to_csv("train.csv", encoding="cp1252")
    Path("absent.toml").write_text("[columns.'absent']  # é", "cp1252")
    line += " train.csv --target outcome"
    assert "--encoding" in run(line).stderr
    result = run(f"{line} --encoding cp1252")
    assert result.exit_code == 0 or "no column 'absent'" in result.stderr


def test_init_writes_what_is_inferred_and_nothing_of_the_data(table):
    odd = 'a "b".c\n\U0001f600'
    table.assign(**{odd: table.income}).to_csv("train.csv")
    assert run("init train.csv --target outcome").exit_code == 0
    text, config = (
        Path("counterleak.toml").read_text("utf-8"),
        Config.load(Path("counterleak.toml")),
    )
    assert text == counterleak.init("train.csv", target="outcome")
    kinds = dict.fromkeys(["income", "debt", odd], "numeric") | {"age": "integer"}
    assert config.kinds == kinds | dict.fromkeys(["job", "owner"], "categorical")
    assert config.ignored == {"loan", "opened", "note"}
    assert not config.public.bounds
    assert not config.public.categories
    assert not [word for word in (*table.job, *table.outcome, *table.note) if word in text]
    assert list(loaded("train.csv", **tomllib.loads(text)).rows) == list(loaded("train.csv").rows)
    assert "exists already" in run("init train.csv --target outcome").stderr


def test_init_does_not_declare_damaged_numbers_a_category(table):
    text = counterleak.init(table.assign(income="$" + table.income.astype(str)), target="outcome")
    assert "looks numeric, but row 1" in text
    assert "income" not in Config.parse(tomllib.loads(text)).kinds
