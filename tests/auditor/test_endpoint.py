import json
import re
import time
from contextlib import closing
from email.utils import formatdate

import jsonschema
import numpy as np
import pytest
from people import features
from servers import OWN, proxy, save_files, serving
from typer.testing import CliRunner

import counterleak
from counterleak import Decision, InputError
from counterleak.cli import app
from counterleak.config import Endpoint
from counterleak.pipeline import Pipeline
from counterleak.report.json_schema import json_schema
from counterleak.serving.client import transport
from counterleak.serving.client.service import RemoteService
from counterleak.tables.table import Data

pytestmark = pytest.mark.slow
QUICK = {"target": "outcome", "checks": "membership", "max_targets": 60, "notify": len}


@pytest.fixture(scope="module")
def files(tmp_path_factory, model, train, holdout):
    return save_files(tmp_path_factory.mktemp("endpoint"), model, train, holdout)


@pytest.fixture(scope="module")
def url(files):
    with serving(files, f"{OWN} --explainer nice") as server:
        yield server.url


@pytest.fixture
def audit(url, train, holdout):
    def through(meddle, **endpoint):
        with proxy(url, meddle) as (address, seen):
            config = {"endpoint": {"retries": 1} | endpoint}
            report = counterleak.audit(
                None, train, holdout, endpoint=address, config=config, **QUICK
            )
        return report, seen

    return through


@pytest.fixture
def waits(monkeypatch):
    """The client's pauses, which are noted and not sat through."""
    noted = []
    monkeypatch.setattr(transport, "sleep", noted.append)
    return noted


@pytest.fixture(scope="module")
def expected(url, train, holdout):
    return figures(counterleak.audit(None, train, holdout, endpoint=url, **QUICK))


def figures(report):
    return {each.name: each.auc.value for each in report.findings.membership.attacks}


def rows_in(requests):
    return sum(len(each.content["instances"]) for each in requests if each.content)


def test_the_figures_are_those_of_the_same_audit_in_process(files, monkeypatch):
    monkeypatch.chdir(files)
    (files / "lend.toml").write_text("[decision]\nfavourable = 'approved'")
    policies = "--policy laplace --policy margin --config lend.toml"
    common = "--holdout holdout.csv --max-targets 300 --extraction-attack adaptive"
    with serving(files, f"{OWN} --explainer nice {policies}") as server:
        lines = {
            "remote": f"audit train.csv --target outcome --endpoint {server.url}",
            "local": f"audit {OWN} {policies}",
        }
        results = [
            CliRunner().invoke(app, f"{line} {common} --out {out}".split(), catch_exceptions=False)
            for out, line in lines.items()
        ]
    remote, local = (json.loads((files / out / "report.json").read_text()) for out in lines)
    # These policies leave a leak near the level of significance, so the verdicts may differ.
    assert {result.exit_code for result in results} <= {0, 3, 4}
    assert remote["stopped"] is None
    assert re.search(r"will send .* up to [\d,]+ rows", results[0].output)
    ours, theirs = ({a["name"]: a for a in r["membership"]["attacks"]} for r in (remote, local))
    not_run = {each["name"] for each in remote["membership"]["not_run"]}
    assert theirs.keys() - ours.keys() == not_run == {"dist_lrt", "prediction_only"}
    for name, attack in ours.items():
        assert attack | {"p_value": 0} == theirs[name] | {"p_value": 0}, name
    assert remote["extraction"] == local["extraction"]
    # Survival needs models that are trained again, which an endpoint cannot give.
    quality = local["explanations"] | {"explainer": "endpoint", "survival": None}
    assert remote["explanations"] == {
        key: pytest.approx(value) if isinstance(value, float) else value
        for key, value in quality.items()
    }


def test_an_attack_gets_the_same_reasons_as_in_process_and_no_other_field(url, files, holdout):
    data = Data(files / "train.csv", target="outcome")
    pipeline = Pipeline(files / "model.skops", data, None, "nice")
    pipeline.fit((), len, refit=False, per_row=False)
    service, codec = pipeline.service()
    rows = features(holdout[:200])
    with closing(transport.Transport(url, Endpoint(batch=64))) as connection:
        remote = RemoteService(connection, codec, Decision(), rows).explain(rows)
    local = service.explain(rows).principal_reasons
    assert set(local.queries) == set(range(200))
    assert remote.principal_reasons.queries.tolist() == local.queries.tolist()
    assert remote.principal_reasons.features.tolist() == local.features.tolist()
    assert remote.other_columns is None


def test_it_announces_no_fewer_calls_than_it_makes_and_sends_the_token(
    url, train, holdout, monkeypatch
):
    monkeypatch.setenv("COUNTERLEAK_TOKEN", "a-secret-token")
    said = []
    with proxy(url, lambda request, forward: forward()) as (address, seen):
        options = QUICK | {"notify": lambda note: said.append((note, rows_in(seen)))}
        report = counterleak.audit(None, train, holdout, endpoint=f"{address}?k=secret", **options)
    [(note, sent_before)] = said
    planned = int(re.search(r"up to ([\d,]+) rows", note)[1].replace(",", ""))
    assert sent_before == 0
    assert planned / 4 < rows_in(seen) <= planned
    assert {each.headers["Authorization"] for each in seen} == {"Bearer a-secret-token"}
    assert "secret" not in note + json.dumps(report.to_dict())


def test_it_keeps_to_the_call_limit(audit):
    report, seen = audit(lambda request, forward: forward(), max_calls=3_000)
    assert 1_000 < rows_in(seen) == report.findings.stopped.calls <= 3_000
    assert "limit of 3,000" in report.findings.stopped.reason


def trickle():
    for _ in range(30):
        time.sleep(0.1)
        yield b" "


def changed(change):
    return lambda forward: (200, change(forward()[1]))


def predicting(entry):
    return changed(lambda told: told | {"predictions": [entry] * len(told["predictions"])})


FAILURES = {
    "status 500": lambda forward: (500, {"error": "secret"}),
    "status 429": lambda forward: (429, {}),
    "a wait of 9,999 s": lambda forward: (429, {}, ("Retry-After", "9999")),
    "check the token": lambda forward: (403, {}),
    "rejected ordinary rows": lambda forward: (422, {"detail": "secret"}),
    "single row as too large": lambda forward: (413, {}),
    "not JSON": lambda forward: (200, iter([b"<html>secret"])),
    "could not be reached": lambda forward: (200, iter([b"{"]), ("Content-Length", "99")),
    "no answer within 1 s": lambda forward: (200, trickle()),
    "entries in": changed(lambda told: {name: each[1:] for name, each in told.items()}),
    "answer with no": changed(lambda told: {}),
    "class other than": predicting({"class": "secret"}),
    "no probability": predicting({"probabilities": [7, "secret"]}),
    "neither 'class'": predicting({"secret": 1}),
}


@pytest.mark.parametrize("cause", FAILURES)
def test_a_service_that_fails_midway_is_inconclusive(audit, waits, cause, tmp_path):
    report, seen = audit(
        lambda request, forward: forward() if request.number < 5 else FAILURES[cause](forward),
        timeout=1 if "within" in cause else 60,
    )
    report.save(tmp_path)
    found = report.to_dict()["membership"]
    assert (report.verdict, found["verdict"]) == ("inconclusive", "inconclusive")
    assert report.exit_status == 4
    assert cause in found["reason"]
    assert f"after {rows_in(seen):,} of" in found["reason"]
    assert "secret" not in found["reason"]
    jsonschema.validate(report.to_dict(), json_schema())
    assert "cut short" in (tmp_path / "report.html").read_text("utf-8")


def test_a_service_that_is_killed_or_runs_out_of_budget_is_inconclusive(
    files, train, holdout, waits
):
    line = f"{OWN} --explainer nice --policy budget:calls=3000"
    with serving(files, line) as (url, process, _):
        refused = counterleak.audit(None, train, holdout, endpoint=url, **QUICK)
    (files / "counterleak-calls.sqlite").unlink()
    with serving(files, f"{OWN} --explainer nice") as (url, process, _):
        options = QUICK | {"checks": "membership,extraction", "max_targets": 300}
        options["progress"] = lambda step: step.startswith("Extracting") and process.kill()
        killed = counterleak.audit(None, train, holdout, endpoint=url, **options)
    assert (refused.verdict, killed.verdict) == ("inconclusive", "inconclusive")
    assert "429" in refused.findings.stopped.reason
    assert killed.findings.stopped.finished_checks == ("membership",)
    assert "had seen a leak" in killed.findings.membership.reason
    assert "cut short" in killed.to_html()


def test_a_service_that_quietly_stops_explaining_is_not_passed(audit):
    def meddle(request, forward):
        status, told = forward()
        if request.number > 4 and "explanations" in told:
            told["explanations"] = [None] * len(told["explanations"])
        return status, told

    assert "no longer explains" in audit(meddle)[0].findings.stopped.reason


def test_a_redirect_is_not_followed(audit, url):
    with proxy(url, lambda request, forward: forward()) as (elsewhere, followed):
        moved = 307, {}, ("Location", f"{elsewhere}:predict")
        report, _ = audit(lambda request, forward: moved if request.content else forward())
    assert "redirect" in report.findings.stopped.reason
    assert followed == []


def test_passing_troubles_change_no_figure(audit, expected, waits):
    troubles = {
        2: (429, {}, ("Retry-After", "7")),
        4: (503, {}, ("Retry-After", formatdate(time.time() + 100, usegmt=True))),
        6: (502, {}),
        8: (413, {}),
    }
    report, _ = audit(lambda request, forward: troubles.get(request.number) or forward())
    assert figures(report) == expected
    assert [waits[0], 30 < waits[1] <= 100, waits[2]] == [7, True, 0.5]


def test_a_service_that_rejects_odd_values_is_still_audited(audit):
    def strict(request, forward):
        rows = (request.content or {}).get("instances", ())
        return (422, {}) if any(row["income"] < 0 for row in rows) else forward()

    report, seen = audit(strict)
    assert any(row["income"] < 0 for each in seen[1:] for row in each.content["instances"])
    assert report.verdict == "leak"


def test_a_service_in_single_precision_hides_nothing(audit, expected):
    def rounding(request, forward):
        status, told = forward()
        for each in told.get("explanations", ()):
            for row in (found["instance"] for found in each["counterfactuals"]):
                row |= {n: float(np.float32(v)) for n, v in row.items() if type(v) is float}
        return status, told

    assert expected["probe"] > 0.8
    assert figures(audit(rounding)[0])["probe"] == pytest.approx(expected["probe"], abs=0.01)


def test_another_api_is_mapped_in_the_config(audit):
    def other(request, forward):
        verb = {"/score": "predict", "/why": "explain"}[request.path[len("/v1/models/model") :]]
        told = forward(f"/v1/models/model:{verb}", {"instances": request.content["data"]["rows"]})[
            1
        ]
        if verb == "predict":
            return 200, [
                {"risk": each["probabilities"]["declined"]} for each in told["predictions"]
            ]
        found = [each["counterfactuals"] for each in told["explanations"]]
        changes = [[{n: cf["instance"][n] for n in cf["changed"]} for cf in each] for each in found]
        return 200, {"result": [{"changes": each} for each in changes]}

    places = {"instances": "data.rows", "predictions": "", "probabilities": "risk"}
    places |= {"explanations": "result", "counterfactuals": "changes", "instance": ""}
    report, _ = audit(other, predict="/score", explain="/why", **places)
    assert report.verdict == "leak"
    assert report.findings.explanations.validity == 1


@pytest.mark.parametrize("bare", ["class", "probabilities"])
def test_kserves_own_bare_predictions_are_read(audit, bare):
    def plain(request, forward):
        if not request.content:
            return 200, {"name": "model", "ready": True}
        told = forward()[1]
        entries = [each[bare] for each in told["predictions"]]
        told["predictions"] = entries if bare == "class" else [[*e.values()] for e in entries]
        return 200, told

    assert audit(plain)[0].verdict == "leak"


def test_an_api_may_take_one_row_at_a_time(audit, holdout):
    def single(request, forward):
        return 200, forward("/v1/models/model:predict", {"instances": [request.content]})[1]

    places = {"instances": "", "predictions": "predictions.0", "predict": "/score"}
    report, seen = audit(single, rows="single", max_calls=5, **places)
    assert "limit of 5" in report.findings.stopped.reason
    assert [each.content["income"] for each in seen] == holdout.income[:5].tolist()


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("http://models.invalid/v1/models/model", "HTTPS"),
        ("http://127.0.0.1.invalid/v1/models/model", "HTTPS"),
        ("https://me:secret@localhost/v1/models/model", "credentials"),
        ("localhost:8080", "must be a URL"),
        ("http://localhost:secret", "must be a URL"),
    ],
)
def test_an_unsafe_url_is_refused(address, cause):
    with pytest.raises(InputError, match=cause) as caught:
        transport.checked_url(address)
    assert "secret" not in str(caught.value)


def test_bad_input_is_refused_before_any_row_is_sent(url, model, train, holdout):
    with proxy(url, lambda request, forward: forward()) as (address, seen):
        for arguments, options, cause in [
            ((None, train), {}, "needs a holdout"),
            ((model, train, holdout), {}, "Nothing is fitted"),
            ((None, train, holdout), {"explainer": "nice"}, "Nothing is fitted"),
            ((None, train, holdout), {"released": features(train)}, "Nothing is fitted"),
            ((None, train.drop(columns="age"), holdout), {}, "'age'"),
            ((None, train, holdout), {"endpoint": f"{address}-2"}, "404"),
        ]:
            with pytest.raises(InputError, match=cause):
                counterleak.audit(*arguments, **QUICK, **{"endpoint": address} | options)
    assert rows_in(seen) == 0


def test_reasons_that_differ_for_members_give_them_away(audit, train, expected):
    customers = set(train.income)

    def fewer_reasons_for_customers(request, forward):
        status, body = forward()
        if request.path.endswith(":explain"):
            for row, answer in zip(request.content["instances"], body["explanations"], strict=True):
                if row["income"] in customers:
                    answer["principal_reasons"] = [{"feature": "age", "value": row["age"]}]
        return status, body

    report, _ = audit(fewer_reasons_for_customers)
    assert figures(report)["own_record"] > 0.9 > 0.7 > expected["own_record"]
