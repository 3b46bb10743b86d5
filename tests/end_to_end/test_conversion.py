"""A saved synthetic table gets another method, decision rule or constraints at no cost."""

import json
import shutil
from pathlib import Path

import pytest
from stored.applicants import make_applicants, score
from typer.testing import CliRunner

import counterleak
from counterleak.cli import app
from counterleak.explainers import load
from counterleak.privacy.budget import Budget

STORED = Path(__file__).parents[1] / "stored" / "format-1"
OTHER = "recourse:k=2"
GIVEN = {"target": "outcome", "notify": len}
LEDGER = "counterleak-ledger.json"


@pytest.fixture(autouse=True)
def _work_in_a_copy_and_spend_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))
    monkeypatch.delattr(Budget, "_pay")
    yield
    assert Path(LEDGER).read_bytes() == (STORED / LEDGER).read_bytes()


def run(command):
    return CliRunner().invoke(app, command.split())


def content(name):
    return json.loads(Path(name).read_text())


def paid_for(name):
    file = content(name)
    return file["learnt"]["table"], file["learnt"]["spends"], file["unit"], file.get("model")


@pytest.mark.parametrize("name", ["private-nice", "countergan-dp", "dp-mlp"])
@pytest.mark.slow
def test_another_method_needs_neither_rows_nor_a_model(name):
    result = run(f"fit --from {name}.json --explainer {OTHER} --save new.json")
    assert (result.exit_code, "no further cost" in " ".join(result.output.split())) == (0, True)
    assert paid_for("new.json") == paid_for(f"{name}.json")
    old, new = load(f"{name}.json"), load("new.json")
    assert (new.spec, new.privacy, new.constraints) == (OTHER, old.privacy, old.constraints)
    assert new.learnt.decision.threshold == old.learnt.decision.threshold


@pytest.mark.slow
def test_the_config_changes_only_what_it_sets():
    old = load("private-nice.json")
    config = {
        "decision": {"class": old.learnt.decision.class_, "threshold": 0.2},
        "constraints": {"max_changes": 2},
    }
    counterleak.fit(score, from_file="private-nice.json", config=config, save="new.json")
    new = load("new.json")
    assert new.constraints == old.constraints.model_copy(update={"max_changes": 2})
    assert new.learnt.decision.favourable == old.learnt.decision.favourable
    assert new.learnt.decision.threshold == 0.2
    assert new.learnt.table == old.learnt.table


@pytest.mark.slow
def test_a_fit_onto_its_own_file_keeps_the_table_and_the_method():
    before, train = paid_for("private-nice.json"), make_applicants(4_000, 0)
    given = {"save": "private-nice.json", **GIVEN}
    counterleak.fit(score, train, explainer=OTHER, config="config.toml", **given)
    counterleak.fit(score, train, config={"constraints": {"frozen": "income"}}, **given)
    new = load("private-nice.json")
    assert (new.spec, new.constraints.frozen) == (OTHER, ("income",))
    assert paid_for("private-nice.json") == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--explainer private-nice:epsilon=0.5", "other settings"),
        ("--person id", "other settings"),
        ("--explainer countergan-dp", "needs more than"),
        ("--explainer nice", "cannot be saved"),
        ("--fit dp-mlp", "would spend"),
        ("--refit", "not both"),
        ("--config column.toml", "salary"),
        ("--config class.toml", "maybe"),
        ("--save dp-mlp.json", "would be lost"),
        ("--save queries.csv", "not an explainer"),
    ],
)
def test_a_refused_conversion_changes_no_file(options, message):
    Path("column.toml").write_text('[constraints]\nfrozen = ["salary"]')
    Path("class.toml").write_text('[decision]\nclass = "maybe"\nthreshold = 0.3')
    before = {path: path.read_bytes() for path in Path().glob("[!.]*")}
    result = run(f"fit --from private-nice.json --save private-nice.json {options}")
    assert (result.exit_code, message in " ".join(result.output.split())) == (2, True)
    assert {path: path.read_bytes() for path in Path().glob("[!.]*")} == before


@pytest.mark.slow
def test_the_default_reuses_the_table_that_private_nice_left_in_the_working_folder():
    # This is the name that version 0.1.0 gives a table with these three features.
    path = Path("private-nice.json").rename("counterleak-private-nice-c0d8b6bf.json")
    before, train, notes = path.read_bytes(), make_applicants(4_000, 0), []
    given = {"target": "outcome", "config": "config.toml", "notify": notes.append}
    found = counterleak.explain(score, train, "queries.csv", **given).counterfactuals
    assert notes[-1].startswith(f"Reused {path}")
    assert (list(Path().glob("counterleak-*-*.json")), path.read_bytes()) == ([path], before)
    counterleak.fit(None, from_file=path, explainer="recourse", save="new.json", notify=len)
    converted = counterleak.explain(score, None, "queries.csv", explainer="new.json")
    assert len(found) >= 5
    assert converted.counterfactuals.equals(found)
    with pytest.raises(counterleak.InputError, match="--refit"):
        counterleak.explain(score, train, "queries.csv", explainer="recourse:epsilon=2", **given)
