"""Every kind of file that commit 99a26b8 wrote still opens, and gives the same answers."""

import json
import shutil
import tomllib
from pathlib import Path

import jsonschema
import pandas as pd
import pytest
from servers import client, instances, serving
from stored.applicants import make_applicants, score
from stored.write import KEYS

import counterleak
from counterleak.explainers import load

STORED = Path(__file__).parent / "format-1"
SCHEMA = Path(__file__).parents[2] / "docs" / "report.schema.json"
GIVEN = {"target": "outcome", "config": "config.toml"}
READERS = {"csv": pd.read_csv, "parquet": pd.read_parquet}
READERS["xlsx"] = lambda path: pd.read_excel(path, engine="calamine")


@pytest.fixture(autouse=True)
def _work_in_a_copy_of_the_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "stored"))


def read_json(name):
    return json.loads(Path(name).read_text("utf-8"))


def explain_again():
    train = make_applicants(4_000, 0)
    return counterleak.explain(score, train, "queries.csv", explainer="dice-kdtree", **GIVEN)


def assert_includes(new, old):
    """Keys may be added within a format, but every old value must stay."""
    if isinstance(old, dict):
        for key in old:
            assert_includes(new[key], old[key])
    elif isinstance(old, list):
        for pair in zip(new, old, strict=True):
            assert_includes(*pair)
    else:
        assert new == old


@pytest.mark.slow
@pytest.mark.parametrize("name", ["private-nice", "countergan-dp", "dp-mlp"])
def test_a_saved_explainer_gives_the_same_answers(name):
    model = None if name == "dp-mlp" else score
    counterleak.explain(model, None, "queries.csv", explainer=f"{name}.json").save("new.csv")
    old = pd.read_csv(f"{name}-answers.csv")
    assert old.cf_option.count() >= 5
    # Another processor's arithmetic may round an income to the neighbouring cent.
    pd.testing.assert_frame_equal(pd.read_csv("new.csv")[list(old)], old, rtol=0, atol=0.011)


@pytest.mark.parametrize("name", ["private-nice", "countergan-dp"])
def test_a_saved_explainer_keeps_its_guarantee(name):
    privacy = load(f"{name}.json").fit(score).privacy
    assert (privacy.epsilon, privacy.delta) == (pytest.approx(1, abs=0.01), 1e-5)


@pytest.mark.slow
def test_the_ledger_keeps_its_fits_and_adds_to_their_total():
    old, notes = read_json("counterleak-ledger.json")["fits"], []
    train = make_applicants(4_000, 0)
    counterleak.fit(score, train, save="new.json", notify=notes.append, **GIVEN)
    assert_includes(read_json("counterleak-ledger.json")["fits"][:-1], old)
    # The three stored fits came to 2.14.
    assert "4 fits" in notes[-1]
    assert "epsilon 2.4" in notes[-1]


def test_the_config_means_the_same():
    config = counterleak.Config.parse(tomllib.loads(Path("config.toml").read_text("utf-8")))
    assert json.loads(config.model_dump_json(exclude_unset=True)) == read_json("config.json")


@pytest.mark.filterwarnings("ignore:The default load_merged_cells")
@pytest.mark.parametrize("suffix", READERS)
def test_an_explanation_table_keeps_its_columns_and_values(suffix):
    explain_again().save(f"new.{suffix}")
    old, new = (READERS[suffix](f"{name}.{suffix}") for name in ("explanations", "new"))
    pd.testing.assert_frame_equal(new[list(old)], old)


def test_an_explanation_file_in_json_keeps_its_keys_and_values():
    explain_again().save("new.json")
    assert_includes(read_json("new.json"), read_json("explanations.json"))


@pytest.mark.slow
@pytest.mark.parametrize("suffix", READERS)
def test_an_explanation_table_can_be_audited_as_a_release(suffix):
    found = counterleak.audit(
        None,
        make_applicants(4_000, 0),
        make_applicants(400, 2),
        target="outcome",
        released=f"explanations.{suffix}",
        queries="queries.csv",
        max_targets=40,
    ).findings.membership
    # `dice-kdtree` answers with whole training rows.
    assert found.copies.exact == pd.read_csv("explanations.csv").cf_option.count()


def test_the_report_fits_the_current_schema():
    errors = jsonschema.Draft202012Validator(read_json(SCHEMA)).iter_errors(
        read_json("report.json")
    )
    assert [jsonschema.exceptions.best_match([error]).message[:200] for error in errors] == []


@pytest.mark.slow
def test_each_key_keeps_the_calls_that_it_has_spent():
    line, rows = "--explainer dp-mlp.json --policy budget:calls=10", make_applicants(12, 1)
    with serving(".", line, COUNTERLEAK_API_KEYS=",".join(KEYS)) as server, client() as http:

        def status(key, count):
            body, headers = {"instances": instances(rows[:count])}, {"X-API-Key": key}
            return http.post(f"{server.url}:predict", json=body, headers=headers).status_code

        for key, left in zip(KEYS, (3, 8), strict=True):
            assert [status(key, count) for count in (left + 1, left, 1)] == [429, 200, 429]
