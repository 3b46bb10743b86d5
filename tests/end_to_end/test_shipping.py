"""From a leak to explanations that are safe to ship: compare, fit, audit, explain."""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
import skops.io
from people import features, make_people, make_pipeline
from sklearn.ensemble import RandomForestClassifier
from typer.testing import CliRunner

import counterleak
from counterleak.cli import app
from counterleak.explainers import PrivateNice, load

CONFIG = """
[decision]
class = "declined"
threshold = 0.4
favourable = "approved"
[constraints]
frozen = ["age"]
[limits]
max_auc = 0.6
"""
GIVEN = "train.csv --target outcome --model model.skops --config lender.toml"
AUDITED = f"{GIVEN} --holdout later.csv --checks membership --out report"


def run(command):
    return CliRunner().invoke(app, command.split())


def report():
    return json.loads(Path("report/report.json").read_text())


@pytest.fixture
def folder(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_people(5000, 1).to_csv("train.csv", index=False)
    later = make_people(2000, 2)
    later.assign(income=later.income * 1.2).to_csv("later.csv", index=False)
    features(later[:40]).to_csv("queries.csv", index=False)
    skops.io.dump(model, "model.skops")
    Path("lender.toml").write_text(CONFIG)
    return tmp_path


@pytest.mark.slow
def test_a_lender_gets_from_a_red_gate_to_a_green_one(folder, model):
    red = run(f"audit {AUDITED}")
    assert (red.exit_code, "counterleak compare" in " ".join(red.output.split())) == (3, True)
    # Noise that ignores the seed makes a false alarm possible, about one time in twenty.
    assert any(
        run(f"compare {AUDITED} --explainer nice --explainer private-nice --seed {seed}").exit_code
        == 0
        for seed in range(4)
    )
    compared = report()
    assert (compared["recommended"], compared["option"]) == (
        "private-nice",
        "--explainer private-nice",
    )
    assert compared["candidates"][0]["objection"] == "Its explanations leak."

    assert "epsilon 1.00" in run(f"fit {GIVEN} {compared['option']} --save safe.json").output
    assert any(
        run(f"audit {AUDITED} --explainer safe.json --seed {seed}").exit_code == 0
        for seed in range(4)
    )
    assert report()["run"]["inputs"][-1]["file"] == "safe.json"
    assert report()["privacy"]["epsilon"] == pytest.approx(1, abs=0.01)

    Path("train.csv").unlink()
    shipped = run(
        "explain --explainer safe.json --model model.skops --queries queries.csv --out cfs.csv"
    )
    assert shipped.exit_code == 0
    queries, found = pd.read_csv("queries.csv"), pd.read_csv("cfs.csv").dropna(subset="cf_option")
    assert len(found) == (model.predict_proba(queries)[:, 1] >= 0.4).sum()
    assert (model.predict_proba(found[queries.columns].astype({"owner": bool}))[:, 1] < 0.4).all()
    assert list(found.age) == list(queries.age[found.cf_query - 1])


@pytest.mark.slow
def test_explain_spends_the_budget_once_and_a_refit_is_counted(folder):
    command = f"explain {GIVEN} --queries queries.csv --out cfs.csv"
    [path] = re.findall(r"Saved recourse to (\S+json)", run(command).output)
    answers, saved = Path("cfs.csv").read_text(), Path(path).read_text()
    assert f"Reused {path}" in run(command).output
    assert (Path("cfs.csv").read_text(), Path(path).read_text()) == (answers, saved)
    refused = run(f"{command} --explainer private-nice:epsilon=2")
    assert (refused.exit_code, "--refit" in refused.output) == (2, True)
    assert "together they cost epsilon 1.46" in run(f"{command} --refit").output
    assert "lists 3 fits" in run(f"fit {GIVEN} --save other.json").output


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"fit {GIVEN} --save safe.json", "add --refit"),
        (f"fit {GIVEN} --save train.csv --refit", "not an explainer"),
        (f"fit {GIVEN} --save new.json --explainer nice", "cannot be saved"),
        ("explain --explainer safe.json --queries queries.csv", "Give the training rows"),
        ("explain --explainer cut.json --queries queries.csv", "cut short"),
        ("explain --explainer newer.json --queries queries.csv", "newer format"),
        ("explain --explainer damaged.json --queries queries.csv", "is damaged"),
        ("explain --explainer gone.json --queries queries.csv", "Cannot read gone.json"),
        (
            "explain --explainer safe.json --queries queries.csv --config other.toml",
            "another decision",
        ),
        ("audit train.csv --target outcome --explainer safe.json", "needs a holdout"),
    ],
)
def test_nothing_is_spent_or_lost_on_bad_input(folder, command, message):
    run(f"fit {GIVEN} --save safe.json")
    text = Path("safe.json").read_text()
    Path("cut.json").write_text(text[:500])
    Path("newer.json").write_text(text.replace('"format":1', '"format":2'))
    Path("damaged.json").write_text(text.replace('"parent":0', '"parent":77'))
    Path("other.toml").write_text(CONFIG.replace("0.4", "0.5"))
    before = {path: path.read_bytes() for path in folder.iterdir()}
    result = run(command)
    assert (result.exit_code, message in result.output) == (2, True)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


@pytest.mark.parametrize("spec", ["private-nice:reward=proximity", "countergan-dp:steps=100"])
@pytest.mark.slow
def test_a_saved_explainer_answers_as_the_fitted_one_did(spec, model, holdout, tmp_path):
    fitted = counterleak.fit(
        model, features(make_people(5000, 1)), explainer=spec, save=tmp_path / "e.json"
    )
    loaded = load(tmp_path / "e.json").fit(model)
    queries = features(holdout[:100])
    pd.testing.assert_frame_equal(
        loaded.explain(queries).counterfactuals, fitted.explain(queries).counterfactuals
    )
    assert (loaded.spec, loaded.privacy) == (spec, fitted.privacy)


@pytest.mark.slow
def test_a_private_model_is_saved_with_its_explainer(folder):
    assert (
        "Model and explanations"
        in run("fit train.csv --target outcome --fit dp-mlp --save both.json").output
    )
    result = counterleak.explain(None, None, "queries.csv", explainer="both.json")
    assert len(result.counterfactuals) == 40
    assert len(json.loads(Path("counterleak-ledger.json").read_text())["fits"]) == 1


def test_a_rare_category_does_not_correct_a_querys_spelling(folder):
    train = make_people(5000, 1)
    train.loc[0, "job"] = "Lighthouse Keeper"
    queries = features(train[1:3]).assign(job=["lighthouse keeper", "NURSE"])
    result = counterleak.explain("logistic", train, queries, target="outcome")
    assert list(result.queries.job) == ["lighthouse keeper", "nurse"]


@pytest.mark.slow
def test_compare_prefers_no_explainer_for_failing_to_explain(model, train, holdout):
    silent = PrivateNice(frozen=["income", "debt", "tenure", "age"])
    comparison = counterleak.compare(
        model, train, holdout, explainers=["nice", silent], checks="membership"
    )
    assert (comparison.recommended, comparison.exit_status) == (None, 3)
    assert comparison.candidates[1].report.findings.explanations.validity < 0.5
    assert "None of these" in comparison.to_html()


@pytest.mark.slow
def test_compare_lists_what_cannot_be_fitted_and_tries_policies(model, train, holdout):
    comparison = counterleak.compare(
        model,
        train,
        holdout,
        explainers=["nice", "private-nice:epsilon=0.01"],
        policies="labels-only",
    )
    content = comparison.to_dict()
    assert [each["option"] for each in content["candidates"]] == [
        "--explainer nice",
        "--explainer nice --policy labels-only",
    ]
    assert "too few rows" in content["not_run"][0]["reason"]
    first, second = (each["membership"]["attacks"] for each in content["candidates"])
    assert [each["auc"] for each in first if each["name"] == "dcr_l1"] == [
        each["auc"] for each in second if each["name"] == "dcr_l1"
    ]


@pytest.mark.slow
def test_a_private_explainer_does_not_repair_an_overfitted_model(train, holdout):
    forest = make_pipeline(RandomForestClassifier(30, random_state=0)).fit(
        features(train), train.outcome
    )
    comparison = counterleak.compare(
        forest, train, holdout, target="outcome", explainers="private-nice", checks="membership"
    )
    assert comparison.model_leaks
    assert "Retrain it" in comparison.to_html()


def test_no_row_decides_how_a_private_fit_spells_the_others(tmp_path):
    """Merging by the commonest form would turn on the one row that breaks a tie."""
    rows = make_people(1001, seed=5)[["age", "job"]]
    rows["job"] = ["clerk", "Clerk"] * 500 + ["clerk"]
    fitted = counterleak.fit(
        lambda some: some.age.to_numpy() / 100,
        rows,
        explainer="private-nice:epsilon=100",
        save=tmp_path / "safe.json",
        notify=len,
    )
    assert set(fitted.synthetic_rows.job.dropna()) == {"clerk", "Clerk"}


def test_no_row_decides_how_a_private_explainer_reads_its_queries(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = make_people(1000, seed=5)[["age", "job"]]
    rows.loc[:200, "job"] = None
    (tmp_path / "queries.csv").write_text("age,job\n30,?\n40,clerk\n")
    neighbour = rows.assign(job=rows.job.mask(rows.index == 999, "?"))
    read = [
        counterleak.explain(
            lambda some: some.age.to_numpy() / 100,
            train,
            "queries.csv",
            explainer="private-nice:epsilon=5",
            notify=len,
        )
        .queries.job.isna()
        .tolist()
        for train in (rows, neighbour)
    ]
    assert read == [[True, False], [True, False]]
