import asyncio
import json
import os
import signal
import socket
import sqlite3
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

import httpx
import jsonschema
import numpy as np
import pandas as pd
import pytest
from people import features, make_people
from prometheus_client.parser import text_string_to_metric_families
from servers import OWN, client, instances, save_files, serving

import counterleak
from counterleak import InputError
from counterleak.core.files import sha256
from counterleak.core.schema import Schema
from counterleak.core.service import REFUSED, Predictions
from counterleak.explainers import Nice
from counterleak.serving.codec import JsonCodec
from counterleak.serving.server.access import Keys, QuotaStore
from counterleak.serving.server.app import PATH, create_app
from counterleak.serving.server.handler import Batcher, Call, RequestHandler
from counterleak.serving.server.running import _allow_open_files

KEYS = ["first-key-0123456789", "second-key-0123456789"]


@pytest.fixture(scope="module")
def files(tmp_path_factory, model, train, holdout):
    rare = train.assign(job=train.job.mask(train.index == 0, "astronaut"))
    return save_files(tmp_path_factory.mktemp("served"), model, rare, holdout)


@pytest.fixture(scope="module")
def served(files):
    with serving(files, f"{OWN} --explainer nice") as server:
        yield server


@pytest.fixture(scope="module")
def http():
    with client() as session:
        yield session


@pytest.mark.slow
def test_predictions_are_the_models(served, http, model, holdout):
    told = http.post(f"{served.url}:predict", json={"instances": instances(holdout)}).json()
    assert [each["class"] for each in told["predictions"]] == list(model.predict(features(holdout)))
    shares = [each["probabilities"]["approved"] for each in told["predictions"]]
    assert shares == pytest.approx(model.predict_proba(features(holdout))[:, 0])


@pytest.mark.slow
def test_merged_requests_each_get_the_librarys_answer(served, http, files, model, holdout):
    train = pd.read_csv(files / "train.csv")
    explainer = Nice().fit(model, features(train), train.outcome)
    result = explainer.explain(holdout[:64])

    def ask(instance):
        answer = http.post(f"{served.url}:explain", json={"instances": [instance]}).json()
        return answer["explanations"][0]

    asked = instances(holdout[:64])
    with ThreadPoolExecutor(16) as executor:
        explanations = list(executor.map(ask, asked))
    found = [each["counterfactuals"][0] for each in explanations]
    assert [each["instance"] for each in found] == instances(result.counterfactuals)
    ranked = result.principal_reasons.feature.groupby(level=0).agg(list)
    assert [each["principal_reasons"] for each in explanations] == [
        [{"feature": name, "value": query[name]} for name in names]
        for query, names in zip(asked, ranked, strict=True)
    ]
    for query, each in zip(asked, found, strict=True):
        assert each["changed"] == [name for name in query if query[name] != each["instance"][name]]
        assert type(each["instance"]["age"]) is int


@pytest.mark.slow
def test_an_instance_may_be_a_list_or_be_spelt_loosely(served, http, holdout):
    [plain] = instances(holdout[:1])
    names = [each["name"] for each in http.get(served.url).json()["features"]]
    forms = [plain, [plain[name] for name in names], plain | {"job": plain["job"].upper(), "id": 7}]
    first, *others = http.post(f"{served.url}:explain", json={"inputs": forms}).json()[
        "explanations"
    ]
    assert others == [first, first | {"id": 7}]


@pytest.mark.slow
def test_the_api_keeps_to_its_description_which_holds_no_value(served, http, holdout):
    root = served.url.removesuffix("/v1/models/model")
    assert http.get(f"{root}/v1/models").json() == {"models": ["model"]}
    pages = [http.get(url) for url in (served.url, f"{root}/openapi.json", f"{root}/docs")]
    assert pages[0].json().items() >= {"name": "model", "ready": True}.items()
    assert all(page.status_code == 200 for page in pages)
    assert not any(job in page.text for page in pages for job in ("astronaut", "nurse"))
    asked = instances(holdout[:50])
    request = {"id": "r1", "instances": [asked[0] | {"loan_id": 1}, *asked[1:]]}
    for verb in ("predict", "explain"):
        described = pages[1].json()["paths"][f"/v1/models/model:{verb}"]["post"]
        parts = described["requestBody"], described["responses"]["200"]
        answer = http.post(f"{served.url}:{verb}", json=request).json()
        for content, part in zip((request, answer), parts, strict=True):
            jsonschema.validate(content, part["content"]["application/json"]["schema"])


@pytest.mark.slow
def test_a_reply_repeats_ids_and_names_the_files(served, http, files):
    extra = {"customerID": "C-1", "id": 2**63, "nickname": "Jo", "loan_id": {"no": "scalar"}}
    asked = [ROW | extra, list(ROW.values()), ROW | {"id": 10**30}, ROW | {"id": 3.0}]
    for verb in ("predict", "explain"):
        told = http.post(f"{served.url}:{verb}", json={"id": "r-9", "instances": asked}).json()
        assert told["id"] == "r-9"
        assert told["model_sha256"] == sha256(files / "model.skops")
        assert len(told["explainer_sha256"]) == 64
        for entries in (told["predictions"], told.get("explanations", told["predictions"])):
            ids = [{key: each[key] for key in each.keys() & extra} for each in entries]
            assert ids == [{"customerID": "C-1", "id": 2**63}, {}, {}, {"id": 3}]
    assert "id" not in http.post(f"{served.url}:predict", json={"instances": [ROW]}).json()


KSERVE_CLIENT = """
import asyncio, json, sys
from kserve import InferenceRESTClient, RESTConfig

async def main(root, request):
    async with InferenceRESTClient(RESTConfig(protocol="v1")) as client:
        assert await client.is_server_live(root) and await client.is_model_ready(root, "model")
        predicted = await client.infer(root, request, "model")
        return [predicted, await client.explain(root, "model", request)]

print(json.dumps(asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))))
"""


@pytest.mark.skipif("KSERVE_PYTHON" not in os.environ, reason="KSERVE_PYTHON is not set")
@pytest.mark.slow
def test_kserves_own_client_gets_the_same_answers(served, http, holdout):
    root, request = (
        served.url.removesuffix("/v1/models/model"),
        {"instances": instances(holdout[:3])},
    )
    command = [os.environ["KSERVE_PYTHON"], "-c", KSERVE_CLIENT, root, json.dumps(request)]
    ours = [
        http.post(f"{served.url}:{verb}", json=request).json() for verb in ("predict", "explain")
    ]
    assert json.loads(subprocess.check_output(command)) == ours


ROW = {"income": 1, "age": 30, "debt": None, "tenure": 2, "job": "clerk", "owner": True}


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"", 400, "not JSON"),
        (b'{"instances": [[NaN]]}', 400, "null"),
        (b"\xff\xfe", 400, "not JSON"),
        (b"[" * 100_000, 400, "not JSON"),
        ([ROW], 400, "instances"),
        ({"instances": []}, 400, "one or more"),
        ({"instances": [ROW, {"age": 3}]}, 400, "Instance 2 lacks the features 'income'"),
        ({"instances": [[1, 2]]}, 400, "list of 6"),
        ({"instances": [ROW | {"age": "secret"}]}, 400, "'age'"),
        ({"instances": [ROW | {"age": True}]}, 400, "'age'"),
        ({"instances": [ROW | {"income": 1e300}]}, 400, "'income'"),
        ({"instances": [ROW | {"job": ["secret"]}]}, 400, "'job'"),
        ({"instances": [ROW | {"job": "secret" * 200}]}, 400, "1,000 characters"),
        ({"instances": [ROW] * 10_001}, 413, "10,000"),
        (b" " * (16 * 2**20 + 1), 413, "16 MiB"),
        (iter([b" " * 2**20] * 17), 413, "16 MiB"),
    ],
    ids=lambda value: str(value)[:20] if isinstance(value, int | str) else "",
)
@pytest.mark.slow
def test_a_bad_request_gets_its_cause_and_no_value(served, http, body, status, cause):
    content = json.dumps(body) if isinstance(body, dict | list) else body
    response = http.post(f"{served.url}:explain", content=content)
    assert response.status_code == status
    assert cause in response.json()["error"]
    assert "secret" not in response.text


@pytest.mark.slow
def test_without_keys_it_answers_under_no_other_name(served, http):
    request = {"json": {"instances": [ROW]}, "headers": {"Host": "loans.test"}}
    assert http.post(f"{served.url}:predict", **request).status_code == 403
    assert served.url.startswith("http://127.0.0.1:")


@pytest.mark.slow
def test_a_thousand_idle_connections_lock_nobody_out(served, holdout):
    if _allow_open_files() < 2_048:
        pytest.skip("this process may not open enough sockets")
    address = "127.0.0.1", urlsplit(served.url).port
    with ExitStack() as idle, client() as http:
        for _ in range(1_030):
            idle.enter_context(socket.create_connection(address))
        told = http.post(f"{served.url}:predict", json={"instances": instances(holdout[:1])})
    assert told.status_code == 200


def test_keys_are_demanded_off_loopback_and_must_be_long():
    assert len(Keys([], "::1")) == len(Keys([], "localhost")) == 0
    for host in ("0.0.0.0", "", "::"):
        with pytest.raises(InputError, match="needs API keys"):
            Keys([], host)
    with pytest.raises(InputError, match="16"):
        Keys(["short"], "127.0.0.1")


@pytest.mark.slow
def test_budgets_hold_under_load_and_survive_a_kill_and_metrics_count_it_all(files, http):
    (files / "keys.txt").write_text("\n".join(KEYS), encoding="utf-8-sig")
    (files / "frozen.toml").write_text(
        "decision.favourable = 'approved'\n"
        "constraints.frozen = ['income', 'age', 'debt', 'job', 'owner']"
    )
    line = f"{OWN} --explainer nice --keys keys.txt --policy budget:calls=50 --policy labels-only"
    line += " --config frozen.toml"

    def ask(url, key, rows=1):
        headers = {"Authorization": f"Bearer {key}"}
        return http.post(f"{url}:predict", json={"instances": [ROW] * rows}, headers=headers)

    with serving(files, line) as (url, _, _), ThreadPoolExecutor(16) as executor:
        assert ask(url, "not-a-key-0123456789").status_code == 401
        assert http.post(f"{url}:explain", json={"instances": [ROW]}).status_code == 401
        statuses = list(executor.map(lambda n: ask(url, KEYS[0], 3).status_code, range(40)))
        assert sorted(statuses) == [200] * 16 + [429] * 24
        assert ask(url, KEYS[1], 16).json()["predictions"][0]["probabilities"] is None

        second = {"headers": {"X-API-Key": KEYS[1]}}
        asked = [ROW | {"income": each} for each in (1, 2, 25_432.1, 10**6)]
        told = http.post(f"{url}:explain", json={"instances": asked}, **second).json()
        assert [
            (len(each["counterfactuals"]), bool(each["principal_reasons"]))
            for each in told["explanations"]
        ] == [(0, True), (0, True), (1, True), (0, False)]
        address = url.replace("/v1/models/model", "/metrics")
        assert http.get(address).status_code == 401
        text = http.get(address, **second).text
    samples = [each for family in text_string_to_metric_families(text) for each in family.samples]
    assert {name for each in samples for name in each.labels} == {"verb", "status", "le"}
    assert not any(word in text for word in (*KEYS, "clerk", "income"))
    assert {
        (each.name.removeprefix("counterleak_"), *each.labels.values()): each.value
        for each in samples
        if each.value and each.name.endswith(("_total", "_count", "_ratio"))
    } == {
        ("calls_total", "predict"): 64,
        ("calls_total", "explain"): 4,
        ("refusals_total", "401", "predict"): 1,
        ("refusals_total", "401", "explain"): 1,
        ("refusals_total", "429", "predict"): 24,
        ("latency_seconds_count", "predict"): 17,
        ("latency_seconds_count", "explain"): 1,
        ("owed_total",): 3,
        ("answered_total",): 1,
        ("answered_ratio",): 1 / 3,
    }
    with serving(files, line) as (url, _, _):
        asks = [(KEYS[0], 3), (KEYS[0], 2), (KEYS[0], 1), (KEYS[1], 31), (KEYS[1], 30)]
        assert [ask(url, *each).status_code for each in asks] == [429, 200, 429, 429, 200]
    stored = b"".join(path.read_bytes() for path in files.glob("counterleak-calls.sqlite*"))
    assert stored
    assert KEYS[0].encode() not in stored


def test_a_budget_file_of_another_kind_is_refused(tmp_path):
    (tmp_path / "text").write_text("not a database, " * 20)
    with closing(sqlite3.connect(tmp_path / "later")) as later:
        later.execute("PRAGMA user_version = 2")
    for name, cause in {"text": "not a database", "later": "upgrade"}.items():
        with pytest.raises(InputError, match=cause):
            QuotaStore(tmp_path / name, 10)


@pytest.mark.slow
def test_by_default_it_fits_once_and_logs_no_value(tmp_path, http, model, holdout):
    save_files(tmp_path, model, make_people(6_000, seed=3), holdout)
    request = {"instances": [ROW | {"income": 54321.99}]}
    with serving(tmp_path, OWN) as (url, process, said):
        first = http.post(f"{url}:explain?income=54321.99", json=request).json()
        http.post(f"{url}:explain", json={"instances": [ROW | {"age": "54321.99"}]})
        process.send_signal(signal.SIGINT)
        log = said + process.communicate(timeout=30)[0]
    assert process.returncode == 0
    assert "epsilon 1.00" in log
    assert "54321" not in log
    [saved] = tmp_path.glob("counterleak-recourse-*.json")
    ledger = (tmp_path / "counterleak-ledger.json").read_text()
    (tmp_path / "train.csv").unlink()
    with serving(tmp_path, f"--explainer {saved.name} --model model.skops") as (url, _, _):
        assert http.post(f"{url}:explain", json=request).json() == first
    assert first["explanations"][0]["counterfactuals"]
    assert first["explainer_sha256"] == sha256(saved)
    assert (tmp_path / "counterleak-ledger.json").read_text() == ledger


def test_a_taken_port_costs_no_budget(tmp_path, monkeypatch, model, train):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="listen"):
        counterleak.serve(model, train, target="outcome", port=taken.getsockname()[1])
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_it_speaks_https_and_the_audit_checks_the_certificate(files, train, holdout):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=x -keyout key.pem -out cert.pem"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*make.split(), *names], cwd=files, check=True, capture_output=True)
    (files / "both.pem").write_text(
        (files / "key.pem").read_text() + (files / "cert.pem").read_text()
    )
    trusting = ssl.create_default_context(cafile=files / "cert.pem")
    with serving(files, f"{OWN} --explainer nice --certificate both.pem") as (url, _, _):
        with client(verify=trusting) as secure:
            assert secure.get(url).json()["ready"]
        with pytest.raises(InputError, match="certificate"):
            counterleak.audit(None, train, holdout, target="outcome", endpoint=url)


def test_requests_that_arrive_together_share_a_call_and_a_failure_stays_alone(caplog):
    class Touchy:
        sizes = ()

        def predict(self, rows):
            self.sizes += (len(rows),)
            if (rows.x == 13).any():
                raise RuntimeError("unlucky 13")
            return Predictions(rows.x.to_numpy(int) % 2, rows[["x", "x"]].to_numpy())

    service, schema = Touchy(), Schema(("x",), ("numeric",), ("even", "odd"))
    handler = RequestHandler(
        service, JsonCodec(schema, pd.DataFrame({"x": [1]}), lambda rows: rows), None, False
    )

    async def ask(numbers):
        with ThreadPoolExecutor(1) as worker:
            batcher = Batcher(lambda asks: handler.answer(asks, explains=False), worker)
            return await asyncio.gather(*(batcher.submit(Call("", [[n]])) for n in numbers))

    replies = asyncio.run(ask(range(10)))
    assert [each.content["predictions"][0]["class"] for each in replies] == ["even", "odd"] * 5
    assert service.sizes == (10,)
    assert [each.status for each in asyncio.run(ask([12, 13, 14]))] == [200, 500, 200]
    assert "RuntimeError" in caplog.text
    assert "unlucky" not in caplog.text


def test_no_row_is_refused_because_of_another_callers():
    class AllOrNothing:
        def predict(self, rows):
            decided = REFUSED if (rows.x < 0).any() else 1
            return Predictions(np.full(len(rows), decided), np.full((len(rows), 2), 0.5))

    codec = JsonCodec(Schema(("x",), ("numeric",), ("no", "yes")), pd.DataFrame({"x": [1.0]}), None)
    handler = RequestHandler(AllOrNothing(), codec, None, False)
    replies = handler.answer([Call("", [[-1]]), Call("", [[1]])], explains=False)
    assert [reply.content["predictions"][0]["class"] for reply in replies] == [None, "yes"]


def test_failures_and_unscored_rows_are_counted_and_the_person_column_is_an_id():
    class Fragile:
        def predict(self, rows):
            if (rows.x == 13).any():
                raise RuntimeError
            return Predictions(np.where(rows.x < 0, REFUSED, 1), np.full((len(rows), 2), 0.5))

    codec = JsonCodec(Schema(("x",), ("numeric",), ("no", "yes")), pd.DataFrame({"x": [1.0]}), None)
    app = create_app(RequestHandler(Fragile(), codec, None, False), Keys([], "::1"), person="who")

    async def ask(*bodies):
        transport = httpx.ASGITransport(app)
        async with (
            app.router.lifespan_context(app),
            httpx.AsyncClient(transport=transport, base_url="http://localhost") as http,
        ):
            replies = [await http.post(f"{PATH}:predict", json={"instances": b}) for b in bodies]
            return replies, (await http.get("/metrics")).text

    replies, text = asyncio.run(ask([[13]], [], [[-1], {"x": 1, "who": "A"}]))
    assert [each.status_code for each in replies] == [500, 400, 200]
    assert replies[2].json()["predictions"][1]["who"] == "A"
    assert {
        'counterleak_failures_total{status="500",verb="predict"} 1.0',
        'counterleak_refusals_total{status="400",verb="predict"} 1.0',
        'counterleak_calls_total{verb="predict"} 2.0',
        'counterleak_unscored_total{verb="predict"} 1.0',
        "counterleak_answered_ratio NaN",
    } <= set(text.splitlines())
