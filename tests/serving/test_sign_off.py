"""`serve --signed-off` starts with what was audited, and with nothing else."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import pytest
import skops.io
from people import features, make_pipeline, public_explainer
from servers import client, instances, save_files, serving
from sklearn.linear_model import LogisticRegression

import counterleak
from counterleak import InputError
from counterleak.api import _serve
from counterleak.auditor.auditor import Auditor
from counterleak.auditor.options import Options
from counterleak.core.files import sha256
from counterleak.core.leaks import COPY_KINDS
from counterleak.explainers import Nice
from counterleak.pipeline import Pipeline
from counterleak.tables.table import Data

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored" / "format-1"
RULE = {"class": "approved", "threshold": 0.6, "favourable": "approved"}
# With limits this wide, the audit of a private explainer passes whatever noise it drew.
LIMITS = {"max_auc": 0.99, "waive": COPY_KINDS}
CONFIG = {"decision": RULE, "constraints": {"frozen": ["age"]}}
POLICIES = ["budget:calls=50", "laplace", "round"]


class Started(Exception):
    """The server got as far as opening its port."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory, model, train, holdout):
    folder = save_files(tmp_path_factory.mktemp("signed"), model, train, holdout[:400])
    other = make_pipeline(LogisticRegression(C=0.9)).fit(features(train), train.outcome)
    skops.io.dump(other, folder / "other.skops")
    own = {"target": "outcome", "config": CONFIG}
    for name in ("safe.json", "again.json"):
        options = {"explainer": "private-nice:epsilon=5", "save": folder / name, "notify": len}
        counterleak.fit(model, train, **options, **own)
    own |= {"explainer": folder / "safe.json", "config": CONFIG | {"limits": LIMITS}}
    tables = folder / "train.csv", folder / "holdout.csv"
    options = {"policies": POLICIES, "checks": "membership", "max_targets": 100}
    counterleak.audit(folder / "model.skops", *tables, **options, **own).save(folder)
    return folder


@pytest.fixture
def serve(folder, monkeypatch):
    """Call `serve` as the report was audited but for `changes`, and stop it before it listens."""

    def start(*arguments):
        raise Started

    def serve(model="model.skops", X_train=None, **changes):
        audited = {"explainer": "safe.json", "config": CONFIG, "policies": POLICIES}
        given = audited | {"signed_off": "report.json", "notify": len} | changes
        counterleak.serve(model, X_train, **given)

    monkeypatch.chdir(folder)
    monkeypatch.setattr(_serve.Listener, "open", start)
    return serve


@pytest.fixture
def passed(folder, tmp_path):
    """Write a report that passed, with the `run` that an audit of these arguments would have."""

    def write(model, explainer, X_train="train.csv", y_train=None, **options):
        target = "outcome" if y_train is None else None
        data = Data(X_train, "holdout.csv", y_train, None, target)
        spec = None if callable(explainer) else explainer
        if model is None:
            data = replace(data, features=["income", "age", "job"])
        pipeline = Pipeline(model, data, None, spec, auditing=True, **options)
        auditor = Auditor(pipeline, [], Options())
        audited = auditor.explained_by(pipeline.chosen[0].explainer if spec else explainer, ())
        run = json.dumps(auditor._describe(audited, ()), default=vars)
        report = json.loads((folder / "report.json").read_text()) | {"run": json.loads(run)}
        (path := tmp_path / "report.json").write_text(json.dumps(report))
        return {"signed_off": path, "config": None, "policies": ()}

    return write


def test_what_passed_is_served_under_the_audits_hashes(folder, tmp_path, holdout):
    for old, new in {"model.skops": "m", "safe.json": "e.json", "report.json": "r.json"}.items():
        shutil.copy(folder / old, tmp_path / new)
    line = "--model m --explainer e.json --signed-off r.json"
    line += " --policy laplace --policy round --policy budget:calls=50"
    with serving(tmp_path, line) as (url, _, said), client() as http:
        told = http.post(f"{url}:explain", json={"instances": instances(holdout[:3])}).json()
    assert f"Signed off by r.json, which has the SHA-256 {sha256(tmp_path / 'r.json')}" in said
    inputs = json.loads((folder / "report.json").read_text())["run"]["inputs"]
    audited = {each["role"]: each["sha256"] for each in inputs}
    assert told["model_sha256"] == audited["model"]
    assert told["explainer_sha256"] == audited["explainer"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model": "other.skops"}, "the model's SHA-256 is"),
        ({"model": "logistic", "X_train": "train.csv", "target": "outcome"}, "not from a file"),
        ({"explainer": "again.json"}, "the explainer's SHA-256 is"),
        ({"explainer": "private-nice:epsilon=5"}, "not a saved file"),
        ({"explainer": "nice", "X_train": "train.csv"}, "the explainer is nice here, but private"),
        ({"config": {"constraints": {"increase_only": ["tenure"]}}}, "differ in 'increase_only'"),
        ({"config": {"decision": RULE | {"threshold": 0.5}}}, "another decision rule"),
        ({"config": {"limits": {"max_auc": 0.55}}}, "limits are max_auc=0.55 here"),
        ({"policies": ()}, "the policies are none here, but laplace, round, budget:calls=50"),
        ({"policies": POLICIES[::-1]}, "the policies are round, laplace"),
        ({"policies": ["budget:calls=51", *POLICIES[1:]]}, "calls=51"),
        ({"model": "other.skops", "policies": ()}, "the model's SHA-256 .*; the policies"),
    ],
)
def test_a_difference_is_named_before_anything_is_spent(serve, folder, changes, cause):
    before = {path: path.stat().st_mtime_ns for path in folder.iterdir()}
    with pytest.raises(InputError, match=cause):
        serve(**changes)
    assert {path: path.stat().st_mtime_ns for path in folder.iterdir()} == before


def test_a_model_object_is_refused(serve, model):
    with pytest.raises(InputError, match="not from a file"):
        serve(model)


def without(mapping, key):
    return {name: value for name, value in mapping.items() if name != key}


def in_run(**changes):
    return lambda report: report | {"run": report["run"] | changes}


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda report: report | {"exit_status": 3}, "its audit failed"),
        (lambda report: report | {"exit_status": 4}, "could not tell"),
        (lambda report: report | {"exit_status": False}, "damaged"),
        (lambda report: without(report, "exit_status"), "damaged"),
        (lambda report: report | {"stopped": {"reason": "429"}}, "cut short"),
        (lambda report: report | {"membership": None}, "membership check"),
        (lambda report: report | {"explanations": {"explainer": "endpoint"}}, "an endpoint"),
        (lambda report: report | {"format": 2}, "newer format"),
        (lambda report: {"format": 1, "candidates": [report]}, "a comparison"),
        (lambda report: [report], "not the report.json of an audit"),
        (lambda report: json.dumps(report)[:-1], "cut short"),
        (in_run(inputs=[{"role": "released", "file": None, "sha256": ""}]), "a release"),
        (in_run(versions={"counterleak": "0.0.9"}), "counterleak 0.0.9 wrote it"),
        (in_run(fingerprint={"model": None}), "damaged"),
        (
            lambda _: json.loads((STORED / "report.json").read_text()) | {"exit_status": 0},
            "an earlier counterleak",
        ),
    ],
)
def test_a_report_that_vouches_for_nothing_is_refused(serve, tmp_path, change, cause):
    content = change(json.loads(Path("report.json").read_text()))
    (path := tmp_path / "r.json").write_text(
        content if type(content) is str else json.dumps(content)
    )
    with pytest.raises(InputError, match=cause):
        serve(signed_off=path)


@dataclass(eq=False)
class OwnNice(Nice):
    pass


def test_an_audit_of_what_cannot_be_made_again_signs_nothing_off(serve, passed, model):
    for audited, explainer, cause in [
        (model, "nice", "an object or module:attribute"),
        ("logistic", "nice", "a stand-in"),
        ("model.skops", lambda rows: rows, "a function"),
        ("model.skops", "private-nice", "cannot be made again"),
        ("model.skops", public_explainer(model), "cannot be made again"),
        ("model.skops", OwnNice(), "cannot be made again"),
    ]:
        with pytest.raises(InputError, match=cause):
            serve("model.skops", "train.csv", explainer="nice", **passed(audited, explainer))


def test_an_explainer_that_is_not_private_needs_the_same_rows_and_settings(serve, passed, train):
    X, y = features(train), train.outcome
    same = passed("model.skops", Nice(frozen=["age"]), X, y)
    same |= {"X_train": X, "y_train": y, "explainer": "nice"}
    same |= {"config": {"constraints": {"frozen": ["age"]}}}
    with pytest.raises(Started):
        serve(**same)
    for changes, cause in [
        ({"X_train": X.assign(age=X.age.mask(X.index == 9, 17))}, "training rows or labels"),
        ({"y_train": y[::-1].to_numpy()}, "training rows or labels"),
        ({"config": None}, "the constraints differ in 'frozen'"),
        ({"config": same["config"] | {"decision": RULE}}, "the decision rule is class=approved"),
        ({"config": same["config"] | {"columns": {"age": {"kind": "numeric"}}}}, "in 'age'"),
        ({"seed": 1}, "the seed is 1 here, but 0"),
        ({"explainer": "nice:reward=proximity"}, "the explainer is nice:reward=proximity"),
        ({"explainer": OwnNice()}, "a class of your own"),
    ]:
        with pytest.raises(InputError, match=cause):
            serve(**same | changes)


def test_a_saved_private_model_is_known_by_its_explainers_file(serve, passed):
    same = passed(None, STORED / "dp-mlp.json") | {"explainer": STORED / "dp-mlp.json"}
    with pytest.raises(Started):
        serve(None, **same)
    with pytest.raises(InputError, match="not from a file"):
        serve("dp-mlp:epsilon=2", "train.csv", target="outcome", **same)


def test_a_change_in_code_that_the_model_file_calls_is_seen(serve, passed, tmp_path, monkeypatch):
    (tmp_path / "ratios.py").write_text(
        "WEIGHT = 1\ndef score(rows):\n    return 1 / (1 + 2.0 ** (WEIGHT * (15 - rows.tenure)))"
    )
    monkeypatch.syspath_prepend(tmp_path)
    import ratios

    joblib.dump(ratios.score, path := tmp_path / "model.joblib")
    same = passed(path, "nice", trust_pickle=True)
    same |= {"explainer": "nice", "target": "outcome", "trust_pickle": True}
    with pytest.raises(Started):
        serve(path, "train.csv", **same)
    monkeypatch.setattr(ratios, "WEIGHT", 1.01)
    with pytest.raises(InputError, match="its probabilities are not"):
        serve(path, "train.csv", **same)
