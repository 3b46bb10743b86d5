"""Time each feature through the command line, Python and HTTP, on five kinds of table.

python benchmarks/features.py DATA_DIR
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from itertools import islice
from pathlib import Path

import httpx
import pandas as pd
from common import (
    TINY,
    cases,
    load,
    make_parser,
    print_header,
    print_row,
    sized,
    timed,
)
from scale import simulate

import counterleak
from counterleak.explainers import EXPLAINERS

COMMAND = [sys.executable, "-m", "counterleak"]
OWN, GIVEN = "train.csv --target y", {"target": "y"}
QUIET = GIVEN | {"notify": len}
QUERIES = sized(1_000, 100)
SIDES = "train.csv", "holdout.csv"

# Each feature's command line, and the same in Python.
FEATURES = {
    "init": (f"init {OWN}", lambda: counterleak.init("train.csv", **GIVEN)),
    "audit": (
        f"audit {OWN} --holdout holdout.csv",
        lambda: counterleak.audit(None, *SIDES, **GIVEN),
    ),
    "audit --released": (
        f"audit {OWN} --holdout holdout.csv --released released.csv",
        lambda: counterleak.audit(None, *SIDES, released="released.csv", **GIVEN),
    ),
    "fit": (
        f"fit {OWN} --save saved.json --refit",
        lambda: counterleak.fit(None, "train.csv", save="saved.json", refit=True, **QUIET),
    ),
    "explain": (
        f"explain {OWN} --queries queries.csv --explainer nice --out answers.csv",
        lambda: explain("nice"),
    ),
    "compare": (
        f"compare {OWN} --holdout holdout.csv",
        lambda: counterleak.compare(None, *SIDES, **GIVEN),
    ),
}


def explain(name):
    return counterleak.explain(None, "train.csv", "queries.csv", explainer=name, **QUIET)


def inputs(folder):
    yield "small", simulate(sized(3_000, 500), 8, 2, 5)
    yield "ACS", load(folder, "acs_income").rename(columns={"income": "y"})
    yield "wide", simulate(10_000, 100, 2, 0)
    yield "categories", simulate(30_000, 15, 2, 3_000)
    yield "classes", simulate(10_000, 15, 20, 0)


def seconds(work):
    try:
        taken, _ = timed(work, clock=time.perf_counter)
    except counterleak.InputError:
        return "refused"
    return f"{taken:.{0 if taken >= 10 else 1 if taken >= 1 else 2}f}"


@contextmanager
def environment(cold):
    """Yield environment variables. Those of a cold run point to empty caches of compiled code."""
    with tempfile.TemporaryDirectory() as empty:
        yield os.environ | ({"XDG_CACHE_HOME": empty, "NUMBA_CACHE_DIR": empty} if cold else {})


def command(line, cold=False):
    def run():
        with environment(cold) as variables:
            done = subprocess.run([*COMMAND, *line.split()], env=variables, capture_output=True)
        if done.returncode == 2:
            raise counterleak.InputError
        assert done.returncode != 1, done.stderr

    return seconds(run)


def over_http(cold=False):
    line = [*COMMAND, *f"serve {OWN} --explainer nice --port 0".split()]
    rows = json.loads(pd.read_csv("queries.csv").to_json(orient="records"))
    with (
        environment(cold) as variables,
        subprocess.Popen(line, env=variables, stderr=subprocess.PIPE, text=True) as server,
        httpx.Client(trust_env=False, timeout=60) as client,
    ):
        said = []
        try:
            ready = (each.split()[-1] for each in server.stderr if each.startswith("Serving"))
            yield "serve, until ready", seconds(lambda: said.append(next(ready)))
            for verb in ("predict", "explain"):

                def post(some, verb=verb):
                    client.post(f"{said[0]}:{verb}", json={"instances": some}).raise_for_status()

                yield f":{verb}, 100 single rows", seconds(lambda: [post([r]) for r in rows[:100]])
                yield f":{verb}, {QUERIES:,} rows at once", seconds(lambda: post(rows))
            line = f"audit {OWN} --holdout holdout.csv --endpoint {said[0]}"
            if not TINY:
                yield "audit --endpoint", command(line, cold)
        finally:
            server.terminate()


def measure(name, table, note):
    cut = int(0.6 * len(table))
    parts = {"train": table[:cut], "holdout": table[cut:], "queries": table[-QUERIES:]}
    for part, rows in parts.items():
        rows.to_csv(f"{part}.csv", index=False)
    explain("nice").save("released.csv")
    first = name == "small" and not TINY
    for feature, (line, call) in cases(FEATURES.items()):
        if feature != "compare" or name in ("small", "ACS"):
            if first:
                note(feature, "command", "small, cold", command(line, cold=True))
                Path("counterleak.toml").unlink(missing_ok=True)
                # The first call in a process also imports libraries, and may compile.
                seconds(call)
            note(feature, "Python", name, seconds(call))
            note(feature, "command", name, command(line))
    for explainer in cases(each for each in EXPLAINERS if each != "nice"):
        if first:
            seconds(lambda each=explainer: explain(each))
            for saved in Path().glob("counterleak-*.json"):
                saved.unlink()
        note(f"explain, {explainer}", "Python", name, seconds(lambda each=explainer: explain(each)))
    samples = [
        rows.drop(columns="y")
        for rows in (table[-QUERIES:], table[:cut][:10_000], table[cut:][:500])
    ]
    note("nobox_scores", "Python", name, seconds(lambda: counterleak.nobox_scores(*samples)))
    for column, cold in [("small, cold", True)] * first + [(name, False)]:
        for feature, taken in over_http(cold):
            note(feature, "HTTP", column, taken)


def main():
    folder, times = make_parser(__doc__).parse_args().data, {}

    def note(feature, interface, column, taken):
        times.setdefault((f"`{feature}`", interface), {})[column] = taken
        print(feature, interface, column, taken, file=sys.stderr)

    for name, table in islice(inputs(folder), sized(None, 1)):
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            measure(name, table, note)
    columns = list(
        dict.fromkeys(["small, cold", *(name for row in times.values() for name in row)])
    )
    print_header(["feature", "through"], columns)
    for labels, row in times.items():
        print_row(*labels, *(row.get(name, "") for name in columns))
    if TINY:
        return
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        first, _, later = command("demo", cold=True), command("demo"), command("demo")
        print(f"\ndemo: {first} s cold, {later} s warm")


if __name__ == "__main__":
    main()
