"""The command line: exit statuses, output files, errors and start-up."""

import hashlib
import json
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import joblib
import pytest
import skops.io
from people import features
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

from counterleak import InputError
from counterleak.cli import app


def run(line):
    return CliRunner().invoke(app, line.split(), catch_exceptions=False)


@pytest.fixture(scope="module")
def files(tmp_path_factory, model, train, holdout):
    folder = tmp_path_factory.mktemp("files")
    tables = {
        "train": train,
        "holdout": holdout,
        "part": train[::3],
        "unlabelled": features(holdout),
        "few": train[:50],
        "one": train.assign(outcome="approved"),
        "narrow": holdout.drop(columns="age"),
        "relabelled": train.assign(outcome=train.owner),
        "gappy": holdout.assign(age=holdout.age.where(holdout.owner)),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    skops.io.dump(model, folder / "model.skops")
    joblib.dump(model, folder / "model.pkl")
    strict = LogisticRegression().fit(train[["age", "tenure"]], train.outcome)
    skops.io.dump(strict, folder / "strict.skops")
    other = LogisticRegression().fit(features(train)[["age"]].add_prefix("x_"), train.outcome)
    skops.io.dump(other, folder / "other.skops")
    # Copies of training data fail any limit on membership, unless they are waived.
    waived = ["whole-rows", "partial-rows", "values", "extremes"]
    (folder / "lenient.toml").write_text(f"[limits]\nmax_auc = 1.0\nwaive = {waived}")
    (folder / "class.toml").write_text("[decision]\nfavourable = 'aproved'")
    (folder / "column.toml").write_text("[columns.height]\nkind = 'numeric'")
    (folder / "key.toml").write_text("[columns.age]\ntype = 'numeric'")
    (folder / "ignored.toml").write_text("[columns.age]\nfeature = false", "utf-16")
    return folder


@pytest.fixture(autouse=True)
def _in_folder(files, monkeypatch):
    monkeypatch.chdir(files)


GIVEN = "audit train.csv --target outcome --holdout holdout.csv"


@pytest.mark.slow
def test_a_leak_exits_3_with_a_one_screen_summary_and_both_files(leak_report, tmp_path):
    result = run(f"{GIVEN} --model model.skops --out {tmp_path}")
    assert result.exit_code == 3
    assert result.stdout.startswith("LEAK")
    assert len(result.stdout.splitlines()) <= 23
    assert "Running the membership attacks" in result.stderr
    assert {path.name for path in tmp_path.iterdir()} == {"report.json", "report.html"}

    saved = json.loads((tmp_path / "report.json").read_text())
    assert saved["membership"] == leak_report.to_dict()["membership"]
    hashes = {each["file"]: each["sha256"] for each in saved["run"]["inputs"]}
    assert hashes == {
        name: hashlib.sha256(Path(name).read_bytes()).hexdigest()
        for name in ("model.skops", "train.csv", "holdout.csv")
    }


@pytest.mark.slow
def test_a_limit_that_is_met_exits_0_with_a_trusted_pickle(tmp_path):
    options = f"--checks membership --config lenient.toml --out {tmp_path}"
    result = run(f"{GIVEN} --model model.pkl --trust-pickle {options}")
    assert result.exit_code == 0
    assert "AUC at most 1: met" in result.stdout


@pytest.mark.slow
def test_the_demo_finds_a_leak_and_exits_0(tmp_path):
    result = run(f"demo --out {tmp_path}")
    assert result.exit_code == 0
    assert "stand-in" in result.stdout
    assert "CC BY 4.0" in result.stderr
    assert json.loads((tmp_path / "report.json").read_text())["membership"]["verdict"] == "leak"
    fixed = json.loads((tmp_path / "fixed" / "report.json").read_text())["explanations"]
    assert len(fixed["example_notices"]) == 3
    assert result.stdout.split()[-30:] == fixed["example_notices"][0].split()[-30:]
    assert "What applicants are told" in (tmp_path / "fixed" / "report.html").read_text("utf-8")
    assert "What applicants are told" not in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("audit absent.csv --target outcome", "absent.csv: No such file"),
        (
            "audit train.csv --target outcomes",
            "no column 'outcomes' in train.csv; did you mean 'outcome'",
        ),
        ("audit train.csv --target outcome --features age,height", "no column 'height'"),
        ("audit train.csv --target outcome --features age,outcome", "cannot also be a feature"),
        ("audit one.csv --target outcome", "only one class"),
        ("audit one.csv --target outcome --holdout holdout.csv --model model.skops", "one class"),
        ("audit few.csv --target outcome", "Too few rows: the table has 50"),
        ("audit train.csv --target outcome --holdout few.csv", "the holdout has 50"),
        ("audit train.csv --target outcome --holdout train.csv", "100% of the holdout"),
        ("audit train.csv --target outcome --holdout part.csv", "also in the training data"),
        ("audit train.csv --target outcome --holdout unlabelled.csv", "in unlabelled.csv"),
        ("audit train.csv --target outcome --holdout narrow.csv", "narrow.csv: 'age'"),
        ("audit train.csv --target outcome --model model.skops", "needs a holdout"),
        ("audit train.csv --target outcome --holdout gappy.csv --model strict.skops", "'age'"),
        (f"{GIVEN.replace('train', 'relabelled')} --model model.skops", "model's classes are"),
        (f"{GIVEN} --model other.skops", "'x_age'"),
        (f"{GIVEN} --model model.skops --features age", "missing from train.csv: 'income'"),
        (f"{GIVEN} --model absent.skops", "absent.skops: No such file"),
        (f"{GIVEN} --model model.pkl", "--trust-pickle"),
        (f"{GIVEN} --model train.csv --trust-pickle", "Cannot load a model"),
        (f"{GIVEN} --model model.skops --fit mlp", "not both"),
        (f"{GIVEN} --fit forrest", "did you mean 'forest'"),
        (f"{GIVEN} --explainer lime", "choose from 'nice'"),
        (f"{GIVEN} --explainer nice:k=2", "no nice setting 'k'"),
        (f"{GIVEN} --explainer dice-kdtree:k=two", "valid integer"),
        (f"{GIVEN} --explainer dice-kdtree:k=0", "from 1 to"),
        (f"{GIVEN} --checks privacy", "no check 'privacy'"),
        (f"{GIVEN} --seed -1", "seed"),
        (f"{GIVEN} --config class.toml", "did you mean 'approved'"),
        (f"{GIVEN} --config column.toml", "no column 'height'"),
        (f"{GIVEN} --config key.toml", "columns.age.type: there is no such setting"),
        (f"{GIVEN} --config ignored.toml --model model.skops", "reads 'age', which the config"),
        (f"{GIVEN} --encoding klingon", "no encoding 'klingon'"),
    ],
)
def test_bad_input_exits_2_with_one_sentence_and_no_output(line, cause, tmp_path):
    result = run(f"{line} --out {tmp_path / 'out'}")
    assert result.exit_code == 2
    [message] = result.output.splitlines()
    assert cause in message
    assert not list(tmp_path.iterdir())


def test_an_unusable_folder_is_refused_before_the_audit_starts():
    result = run(f"{GIVEN} --out train.csv/report")
    assert result.exit_code == 2
    assert (
        result.output
        == "Error: Cannot write to train.csv/report: train.csv is a file, not a folder.\n"
    )


@pytest.mark.slow
def test_a_full_disk_leaves_the_earlier_report_whole(leak_report, tmp_path, monkeypatch):
    (tmp_path / "report.json").write_text("earlier")
    write = Path.write_text

    def fill_up(path, text, **options):
        write(path, text[:100], **options)
        if "html" in path.name:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", fill_up)
    with pytest.raises(InputError, match="No space left"):
        leak_report.save(tmp_path)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "report.json": "earlier"
    }


@pytest.mark.slow
def test_labels_cannot_steer_the_terminal(train, tmp_path):
    train.assign(outcome="\x1b[2J[bold]" + train.outcome).to_csv(tmp_path / "t.csv", index=False)
    options = f"--target outcome --fit logistic --checks membership --out {tmp_path}"
    result = run(f"audit {tmp_path / 't.csv'} {options}")
    assert "\\x1b[2J[bold]approved" in result.stdout


@pytest.mark.parametrize("arguments", [["--help"], ["audit", "--help"]])
@pytest.mark.slow
def test_help_imports_nothing_heavy(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "counterleak", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "scipy", "sklearn", "jax", "numba", "pyarrow"}


@pytest.mark.slow
def test_a_plain_import_gives_the_version_and_the_explainers():
    script = (
        "import sys, counterleak; print(counterleak.__version__, 'numpy' in sys.modules); "
        "print(counterleak.explainers.Nice.name)"
    )
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert done.stdout.split() == [version("counterleak"), "False", "nice"]
