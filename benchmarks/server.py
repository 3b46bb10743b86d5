"""Load the server with 32 clients who each ask for one explanation at a time, ours or NICEx's.

python benchmarks/server.py DATA_DIR [SECONDS]
"""

import asyncio
import json
import multiprocessing
import sqlite3
import tempfile
import time
import warnings
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
from common import (
    TINY,
    can_run,
    cases,
    load,
    make_parser,
    print_header,
    print_row,
    sized,
)
from peers import Case

import counterleak
from counterleak.core.decision import Decision
from counterleak.models.wrapping import wrap
from counterleak.serving.codec import JsonCodec
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.local import LocalService
from counterleak.serving.server.access import Keys, QuotaStore
from counterleak.serving.server.app import create_app
from counterleak.serving.server.handler import RequestHandler
from counterleak.serving.server.running import Listener

CLIENTS = sized(32, 8)
KEYS = [f"benchmark-key-{n:04}" for n in range(8)]
PLENTY = 10**9


def host(case, explainer, budget, folder, urls):
    warnings.simplefilter("ignore")
    kinds, calls = dict.fromkeys(case.categorical, "categorical"), Path(folder) / "calls.sqlite"
    if explainer == "NICEx":
        model = wrap(case.model, case.rows, kinds, Decision(), case.labels)
        service = LocalService(model, FunctionExplainer(case.nicex(), model.schema, case.rows[:0]))
        codec = JsonCodec(model.schema, case.rows, lambda rows: rows)
        listener = Listener.open("127.0.0.1", 0, None)
        urls.put(listener.url)
        handler = RequestHandler(service, codec, QuotaStore(calls, budget), True)
        return listener.run(create_app(handler, Keys(KEYS, "127.0.0.1")))
    given = {"y_train": case.labels, "config": {"columns": {n: {"kind": kinds[n]} for n in kinds}}}
    if explainer == "private-nice":
        explainer = Path(folder) / "saved.json"
        counterleak.fit(case.model, case.rows, save=explainer, notify=len, **given)
    return counterleak.serve(
        case.model,
        case.rows,
        explainer=explainer,
        policies=f"budget:calls={budget}",
        keys=KEYS,
        calls_file=calls,
        port=0,
        notify=lambda note: note.startswith("Serving") and urls.put(note.split()[-1]),
        **given,
    )


@contextmanager
def hosted(case, explainer, budget=PLENTY):
    """Start a server, and yield its URL and its calls file."""
    context = multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as folder:
        urls = context.Queue()
        server = context.Process(target=host, args=(case, explainer, budget, folder, urls))
        server.start()
        try:
            yield urls.get(timeout=120), Path(folder) / "calls.sqlite"
        finally:
            server.terminate()
            server.join()


async def client(url, key, bodies, until):
    """Send requests over a plain socket, since an HTTP library is slower than the server."""
    address, _, path = url.removeprefix("http://").partition("/")
    reader, writer = await asyncio.open_connection(*address.split(":"))
    head = f"POST /{path}:explain HTTP/1.1\r\nHost: {address}\r\nAuthorization: Bearer {key}\r\n"
    seen = []
    while (start := time.perf_counter()) < until:
        body = bodies[len(seen) % len(bodies)]
        writer.write(f"{head}Content-Length: {len(body)}\r\n\r\n{body}".encode())
        lines = await reader.readuntil(b"\r\n\r\n")
        answer = await reader.readexactly(int(lines.split(b"content-length: ")[1].split()[0]))
        seen.append((key, int(lines[9:12]), b'"instance"' in answer, time.perf_counter() - start))
    writer.close()
    return seen


async def run_clients(url, bodies, seconds):
    until = time.perf_counter() + seconds
    asking = [client(url, KEYS[n % len(KEYS)], bodies[n::CLIENTS], until) for n in range(CLIENTS)]
    return [each for seen in await asyncio.gather(*asking) for each in seen]


def measure(case, explainer, seconds, budget=PLENTY):
    bodies = [json.dumps({"instances": [row]}) for row in case.queries.to_dict("records")]
    with hosted(case, explainer, budget) as (url, calls):
        start = time.perf_counter()
        keys, statuses, explained, waits = zip(
            *asyncio.run(run_clients(url, bodies, seconds)), strict=True
        )
        rate = statuses.count(200) / (time.perf_counter() - start)
        with closing(sqlite3.connect(calls)) as stored:
            counted = sorted(each for [each] in stored.execute("SELECT calls FROM spent"))
    served = Counter(key for key, status in zip(keys, statuses, strict=True) if status == 200)
    assert counted == sorted(served.values())
    return rate, Counter(statuses), sum(explained), np.quantile(waits, [0.5, 0.99]), counted


def main():
    parser = make_parser(__doc__)
    parser.add_argument("seconds", nargs="?", type=float, default=sized(60, 0.3))
    options = parser.parse_args()
    seconds = options.seconds
    figures = ["requests a second", "ratio", "median, ms", "99th percentile", "failed"]
    print_header(["table", "explainer"], figures)
    explainers = ["NICEx"] * can_run("nice") + sized(["nice", "private-nice"], ["nice"])
    for name in cases(["adult", "heloc"]):
        case, rates = Case(load(options.data, name), trees=False), []
        for explainer in explainers:
            rate, statuses, explained, waits, _ = measure(case, explainer, seconds)
            rates.append(rate)
            speed = f"{rate:,.0f}", f"{rate / rates[0]:.1f}", *(f"{1000 * w:.0f}" for w in waits)
            print_row(name, explainer, *speed, statuses.total() - explained)
    if TINY:
        return
    _, statuses, _, _, counted = measure(case, "nice", seconds, budget=2_000)
    print(f"\nWith 2,000 calls for each of 8 keys: served {counted}, statuses {dict(statuses)}")


if __name__ == "__main__":
    main()
