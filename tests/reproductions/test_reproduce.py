"""Both reproductions, on small made-up tables that have the columns of the papers' own."""

import json
import pickle
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from counterleak import Attack, InputError
from counterleak.api._reproduce import reproduce
from counterleak.auditor.duplicates import has_duplicate
from counterleak.cli import app
from counterleak.reproductions import PAPERS, study, units
from counterleak.reproductions.datasets import load_dataset
from counterleak.reproductions.membership import measurements
from counterleak.reproductions.membership.trial import DICE_GRID, METHODS, Trial, counterfactuals
from counterleak.reproductions.results import Design, Measure, tabulate
from counterleak.reproductions.units import Runner, Task

pytestmark = pytest.mark.slow

SEEDS = 2
MAIN_PARTS = "table1,table3,table4,individual,roc,distributions"
NICE, _, _, SCFE = METHODS


def defendants(count=2000):
    """As in COMPAS, many people have the same row."""
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {
            "sex": rng.choice(["Male", "Female"], count, p=[0.8, 0.2]),
            "age": 18 + rng.geometric(0.1, count),
            "race": rng.choice(list("ABC"), count, p=[0.6, 0.3, 0.1]),
            **{f"juv_{kind}_count": rng.poisson(0.05, count) for kind in ("fel", "misd", "other")},
            "priors_count": rng.geometric(0.35, count) - 1,
            "c_charge_degree": rng.choice(["Felony", "Misdemeanor"], count, p=[0.7, 0.3]),
        }
    )
    lead = (rows.age - 27) / 5 - (rows.priors_count - 2) + rng.logistic(size=count)
    return rows.assign(low_risk=(lead > 0).astype(int))


def districts(count=800):
    rows = pd.DataFrame(np.random.default_rng(0).normal(5, 2, (count, 8))).add_prefix("x")
    return rows.assign(MedHouseVal=rows.x0 + rows.x1, above_median=rows.x0 + rows.x1 > 11)


def run(*words):
    return CliRunner().invoke(app, ["reproduce", *map(str, words)])


def read(out):
    return json.loads((out / "report.json").read_text())


def row(report, table, **labels):
    [found] = [each for each in report["tables"][table]["rows"] if labels.items() <= each.items()]
    return found


def mean(out, table, measure, **labels):
    lines = pd.read_csv(out / f"{table}.csv")
    return lines[(lines[list(labels)] == pd.Series(labels)).all(axis=1)][measure].mean(skipna=False)


@pytest.fixture(scope="module", autouse=True)
def _few_seeds():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(study, "_QUICK_SEEDS", SEEDS)
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    defendants().to_csv(folder / "compas.csv.gz", index=False)
    districts().to_csv(folder / "california_housing.csv", index=False)
    return folder


@pytest.fixture(scope="module")
def compas(data):
    source = next(each for each in PAPERS["membership"].sources if each.name == "compas")
    return load_dataset(source, source.find(data))


@pytest.fixture(scope="module")
def membership(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("membership")
    result = run("membership", "--data", data, "--quick", "--only", MAIN_PARTS, "--out", out)
    assert result.exit_code == 0, result.output
    return out, result


@pytest.fixture(scope="module")
def extraction(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("extraction")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(study, "_QUICK_SEEDS", 1)
        result = run("extraction", "--data", data, "--quick", "--out", out)
    assert result.exit_code == 0, result.output
    return out


@pytest.fixture
def performed(monkeypatch):
    """The name of each task's work, as it is done."""
    names, perform = [], units.perform

    def counted(task):
        names.append(task.work.__name__)
        return perform(task)

    monkeypatch.setattr(units, "perform", counted)
    return names


def test_a_cell_has_the_published_figure_ours_and_the_difference(membership):
    out, _ = membership
    labels = {"explainer": "scfe", "attack": "ensemble_raw", "release": "real"}
    cell = row(read(out), "table4", sampling="filtered", **labels)["auc"]
    assert (cell["published"], cell["seeds"]) == (0.694, SEEDS)
    assert cell["ours"]["low"] < cell["ours"]["value"] < cell["ours"]["high"]
    assert cell["difference"] == pytest.approx(cell["ours"]["value"] - 0.694)
    per_seed = mean(out, "table4", "auc", sampling="filtered", **labels)
    assert per_seed == pytest.approx(cell["ours"]["value"], abs=1e-5)
    assert f"0.694 ({cell['difference']:+.3f})" in (out / "report.html").read_text()
    assert row(read(out), "table4", sampling="fair", **labels)["auc"]["published"] is None


def test_missing_tables_are_skipped_by_name(membership):
    out, result = membership
    assert [each["name"] for each in read(out)["skipped"]] == ["adult", "acs_income", "heloc"]
    assert "Skipped heloc" in result.stdout
    assert "Measurements: 1 of" in result.stderr


def test_filtering_makes_a_release_that_cannot_leak_look_leaky(membership):
    out, _ = membership
    labels = {"attack": "ensemble_mean", "release": "no-leak"}
    assert mean(out, "table4", "auc", sampling="filtered", **labels) > 0.6
    assert mean(out, "table4", "auc", sampling="fair", **labels) == pytest.approx(0.5, abs=0.08)


def test_the_probe_finds_members_and_nothing_in_a_service_of_strangers(membership):
    out, _ = membership
    labels = {"explainer": "dice-kdtree", "attack": "probe", "sampling": "fair"}
    assert mean(out, "table4", "auc", release="real", **labels) > 0.56
    assert mean(out, "table4", "auc", release="no-leak", **labels) == pytest.approx(0.5, abs=0.08)


def test_exact_matches_are_a_count(membership):
    out, _ = membership
    assert mean(out, "table3", "exact_matches", explainer="dice-kdtree") > 1
    assert mean(out, "table3", "exact_matches", explainer="scfe") < 0.05


def test_an_own_attack_adds_rows_and_changes_no_other(
    membership, data, performed, tmp_path, monkeypatch
):
    (tmp_path / "an_own_attack.py").write_text(
        "import counterleak\n"
        "def score(non_membersr, targets, rng):\n"
        "    assert non_membersr.queries is None and not hasattr(targets, 'persons')\n"
        "    return targets.rows.age.isin(non_membersr.released.age)\n"
        "attack = counterleak.Attack('same_age', 'released', score)\n"
    )
    monkeypatch.chdir(tmp_path)
    out, _ = membership
    words = ["--quick", "--only", "table4", "--datasets", "compas", "--cache", out / "cache"]
    result = run("membership", "--data", data, *words, "--attack", "an_own_attack:attack")
    assert (result.exit_code, performed) == (0, [])
    tables = read(tmp_path / "counterleak-report")["tables"]
    assert list(tables) == ["table4"]
    others = [each for each in tables["table4"]["rows"] if each["attack"] != "same_age"]
    assert others == read(out)["tables"]["table4"]["rows"]
    assert len(tables["table4"]["rows"]) - len(others) == len(METHODS) * 2 * 2


def test_an_own_attack_may_make_calls_and_its_failure_is_bad_input(membership, data):
    def score(non_membersr, targets, rng):
        return non_membersr.service.predict(targets.rows).probabilities

    mine, cache = Attack("mine", "query", score), membership[0] / "cache"
    with pytest.raises(InputError, match=r"'mine' gave scores of shape \(\d+, 2\)"):
        reproduce("membership", data, quick=True, only="table4", attacks=[mine], cache=cache)


def test_an_interrupted_run_resumes(data, performed, tmp_path):
    def interrupt(step):
        if step.startswith("Counterfactuals: 3 of"):
            raise KeyboardInterrupt

    settings = {"quick": True, "only": "table3"}
    with pytest.raises(KeyboardInterrupt):
        reproduce("membership", data, cache=tmp_path, progress=interrupt, **settings)
    resumed = reproduce("membership", data, cache=tmp_path, **settings)
    assert performed.count("counterfactuals") == len(METHODS) * SEEDS
    assert resumed.to_dict() == reproduce("membership", data, **settings).to_dict()


def test_processes_give_the_same_result(membership, data):
    found = reproduce("membership", data, quick=True, only="table3", jobs=2)
    assert found.to_dict()["tables"]["table3"] == read(membership[0])["tables"]["table3"]


def test_only_the_same_work_on_the_same_data_is_reused(compas, performed, tmp_path):
    runner, task = Runner(tmp_path, 1, {}, print), Task(counterfactuals, compas, 0, NICE)
    rows = compas.people.rows.assign(age=compas.people.rows.age + 1)
    changed = replace(compas, people=replace(compas.people, rows=rows))
    runner.run("", [task])
    runner.run("", [pickle.loads(pickle.dumps(task))])
    assert len(performed) == 1
    others = [{"dataset": changed}, {"seed": 1}, {"settings": replace(NICE, per_query=2)}]
    runner.run("", [replace(task, **each) for each in others])
    replace(runner, versions={"counterleak": "next"}).run("", [task])
    assert len(performed) == 5


@pytest.mark.parametrize("content", [b"", b"PAR1 cut short", pd.DataFrame({"a": [1]}).to_parquet()])
def test_a_damaged_or_unrelated_cache_file_is_replaced(compas, tmp_path, content):
    runner, task = Runner(tmp_path, 1, {}, print), Task(counterfactuals, compas, 0, NICE)
    [first] = runner.run("", [task])
    [path] = tmp_path.iterdir()
    path.write_bytes(content)
    pd.testing.assert_frame_equal(runner.run("", [task])[0], first)
    assert path.read_bytes() != content


def made(dataset, method):
    task = Task(counterfactuals, dataset, 0, method)
    return replace(task, earlier=counterfactuals(task))


def test_the_samplings_differ_only_in_the_filter(compas):
    trial = Trial(made(compas, NICE))
    duplicates = {}
    for sampling in ("filtered", "fair"):
        game = trial.game(sampling, trial.release)
        others = game.sample.targets.rows[~game.sample.is_member]
        non_members = pd.concat([others, game.reference.rows])
        duplicates[sampling] = has_duplicate(trial.schema, non_members, trial.train.rows)
        assert game.sample.is_member.mean() == 0.5
        assert not np.isin(game.sample.targets.persons, trial.explained.persons).any()
    assert len(duplicates["filtered"]) == len(duplicates["fair"])
    assert (duplicates["filtered"].mean(), duplicates["fair"].mean() > 0.2) == (0, True)


def test_scfe_takes_codes_for_numbers_and_rounds_nothing(compas):
    released = Trial(made(compas, SCFE)).release.rows
    assert set(released.dtypes) == {np.dtype(float)}
    assert (released % 1 != 0).any(axis=1).mean() > 0.9


def test_actionable_dice_changes_numbers_only(compas):
    task = made(compas, next(each for each in DICE_GRID if each.numbers_only))
    release = Trial(task).release
    changed = (release.rows.astype(object) != release.queries.astype(object)).any()
    assert changed.age
    assert not changed[["sex", "race", "c_charge_degree"]].any()
    assert set(measurements.dice_settings(task).changes) == {"numbers"}


def test_ablations_vary_what_they_say(compas, monkeypatch):
    monkeypatch.setattr(measurements, "RELEASE_SIZES", (50, 500))
    monkeypatch.setattr(measurements, "ATTACK_SIZES", (60, 2000))
    task = made(compas, NICE)

    def sizes(work, measure):
        return work(task).query("sampling == 'fair' and measure == @measure").value.tolist()

    assert sizes(measurements.release_size, "released") == [50, 400]
    fewer, capped = sizes(measurements.attack_size, "targets")
    assert fewer == 60 < capped < 400
    counts = np.histogram(task.earlier._confidence, np.linspace(0.5, 1, 6))[0]
    assert sizes(measurements.confidence_bins, "released") == counts[counts >= 20].tolist()


def test_the_interval_is_students_and_allows_for_the_papers_rounding():
    design = Design("table1", "", "", ("dataset",), (Measure("accuracy", ""),))
    values = {"adult": [0.813, 0.814, 0.815], "heloc": [0.69, 0.70, 0.705]}
    lines = pd.DataFrame(
        {"table": "table1", "dataset": name, "measure": "accuracy", "seed": seed, "value": value}
        for name, each in values.items()
        for seed, value in enumerate(each)
    )
    adult, heloc = (r.cells["accuracy"] for r in tabulate("membership", design, {}, lines).rows)
    assert adult.ours.low == pytest.approx(0.814 - 4.303 * 0.001 / 3**0.5, abs=1e-6)
    assert (adult.published, adult.agrees) == (0.81, True)
    assert (heloc.published, heloc.agrees) == (0.72, True)
    lines["value"] -= 0.02
    assert tabulate("membership", design, {}, lines).agreeing == 0


def test_figure_3_has_the_six_scenarios_and_the_floor(extraction):
    report = read(extraction)
    scenarios = {(r["explainer"], r["attack"]) for r in report["tables"]["figure3"]["rows"]}
    assert len(scenarios - {("none", "constant guess")}) == len(scenarios) - 1 == 6
    labels = {"form": "black-box", "explainer": "noisy", "attack": "kd", "queries": "50"}
    assert row(report, "figure3", **labels)["agreement"]["published"] == 0.59
    assert row(report, "table2", form="black-box", rows="queries")["realism"]["published"] == 2.07
    assert mean(extraction, "models", "larger_class", dataset="california_housing") > 0.6
    assert mean(extraction, "figure3", "agreement", attack="constant guess") < 0.6
    assert mean(extraction, "added", "agreement", attack="adaptive", queries=200) > 0.8


def test_a_gain_is_the_paired_difference(extraction):
    labels = {"form": "differentiable", "seed": 0}
    kd, direct = (
        mean(extraction, "figure3", "agreement", explainer="noisy", attack=name, **labels)
        for name in ("kd", "direct")
    )
    chosen = {"comparison": "kd over direct", "given": "noisy", "queries": "mean"}
    gain = mean(extraction, "gains", "agreement", **chosen, **labels)
    assert gain == pytest.approx(kd - direct, abs=1e-5)


def test_the_generators_explain_and_one_is_trained_less(extraction):
    def figure(measure, explainer):
        return mean(extraction, "table1", measure, form="differentiable", explainer=explainer)

    checked = {"form": "checked", "explainer": "countergan"}
    assert mean(extraction, "table1", "prediction_gain", **checked) > 0.5
    assert figure("validity_on_real_rows", "countergan") > 0.8
    assert figure("steps", "trained-less") < figure("steps", "noisy")
    assert figure("actionability", "noisy") != figure("actionability", "countergan")


def test_the_pages_have_every_table_and_load_nothing(membership, extraction):
    for out in (membership[0], extraction):
        page, names = (out / "report.html").read_text(), list(read(out)["tables"])
        assert re.findall(r'<section id="(.+?)"', page) == [*names, "settings"]
        assert sorted(path.stem for path in out.glob("*.csv")) == sorted(names)
        assert "<polyline" in page
        assert not re.search(r"<script|https?:|\bnan\b", page)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["membreship"], "did you mean 'membership'"),
        (["membership", "--only", "table2"], "no part 'table2'"),
        (["membership", "--datasets", "gmsc"], "no dataset 'gmsc' in the membership paper"),
        (["membership", "--datasets", "adult"], "holds none of 'adult.csv.gz'"),
        (["membership", "--only", "confidence"], "for 'acs_income' only"),
        (["membership", "--jobs", "0"], "number of jobs"),
        (["membership", "--attack", "nowhere:attack"], "Cannot import the attack"),
        (["membership", "--data", "no-such-folder"], "is not a folder"),
    ],
)
def test_bad_options_are_refused_before_any_work(data, tmp_path, words, message):
    result = run("--data", data, "--out", tmp_path / "out", *words)
    assert (result.exit_code, message in result.stderr) == (2, True), result.output
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("paper", "name", "only", "message"),
    [
        ("extraction", "mine", (), "membership paper only"),
        ("membership", "mine", "table3", "rows of table4"),
        ("membership", "ensemble_raw", (), "rename yours"),
    ],
)
def test_an_own_attack_that_could_not_show_is_refused(data, paper, name, only, message):
    with pytest.raises(InputError, match=message):
        reproduce(paper, data, only=only, attacks=[Attack(name, "released", print)])


@pytest.mark.parametrize(
    ("name", "table", "message"),
    [
        ("compas", defendants().drop(columns="low_risk"), "no column 'low_risk'"),
        ("compas", defendants().drop(columns="race"), "missing from .*'race'"),
        ("compas", defendants().replace({"age": {20: None}}), "'age' .* has empty cells"),
        ("compas", defendants().replace({"age": {20: "young"}}), "'age' is numeric, but row"),
        ("compas", defendants(120), "two classes of 100 rows"),
        ("compas", pd.concat([defendants(40)] * 25), "too few for the paper's sampling"),
        ("california_housing", districts().assign(id=1), "9 features where the paper has 8"),
    ],
)
def test_a_table_that_is_not_the_papers_is_refused(tmp_path, name, table, message):
    table.to_csv(tmp_path / f"{name}.csv", index=False)
    paper, only = ("membership", "individual") if name == "compas" else ("extraction", ())
    with pytest.raises(InputError, match=message):
        reproduce(paper, tmp_path, quick=True, only=only)
