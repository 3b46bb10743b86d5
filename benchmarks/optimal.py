"""How near `optimal` comes to the least cost, and how fast, beside the exact solvers.

    python benchmarks/optimal.py DATA [--peers PYTHON] [--large]

The model is XGBoost, which all three tools read, and the cost is the change divided by the range.
PYTHON is an interpreter of Python 3.12 with `oceanpy` and `treecf`, in which optimal_peers.py runs.
"""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import cases, commas, load, make_parser, print_header, print_row, sized, timed
from xgboost import XGBClassifier

from counterleak.explainers import Optimal

SMALL = {"n_estimators": sized(100, 5), "max_depth": 4}
LARGE = {"n_estimators": 500, "max_depth": 0, "max_leaves": 31, "grow_policy": "lossguide"}


def prepare(folder, name, settings):
    """Return the model, its training rows, the queries of class 0, and the one-hot groups."""
    table = load(folder, name).dropna().sample(frac=1, random_state=0)[:22_000]
    labels = pd.factorize(table.iloc[:, -1], sort=True)[0]
    text = table.iloc[:, :-1].select_dtypes(exclude="number").columns
    rows = pd.get_dummies(table.iloc[:, :-1], prefix_sep="=", dtype=int)
    rows = rows.rename(columns=lambda name: name.replace("<", "lt"))
    groups = [[each for each in rows if each.startswith(f"{name}=")] for name in text]
    split = int(0.7 * len(rows))
    model = XGBClassifier(**settings, learning_rate=0.1, n_jobs=1).fit(rows[:split], labels[:split])
    return model, rows[:split], rows[split:][: sized(1_000, 5)], groups


def costs(result, rows, groups):
    """Return each query's cost, which is NaN without an answer. A one-hot group costs 1."""
    spans = (rows.max() - rows.min()).astype(float)
    spans[[name for group in groups for name in group]] = 2.0
    change = (result.counterfactuals - result.queries).abs() / spans
    return change.sum(axis=1, min_count=1).loc[result.queries.index].to_numpy()


def run_peers(python, model, rows, queries, groups, seconds):
    """Return, by peer, the CPU seconds and the cost of each query."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(Path(folder) / "model.json")
        rows.to_csv(Path(folder) / "rows.csv", index=False)
        queries.to_csv(Path(folder) / "queries.csv", index=False)
        task = json.dumps({"folder": folder, "groups": groups, "seconds": seconds})
        script = Path(__file__).with_name("optimal_peers.py")
        done = subprocess.run([python, script, task], stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--peers", help="A Python that has oceanpy and treecf.")
    parser.add_argument("--tables", type=commas, default=["heloc", "gmsc", "adult"])
    parser.add_argument("--large", action="store_true", help="Use 500 trees of 31 leaves.")
    parser.add_argument("--proved", type=int, default=sized(20, 1), help="Queries to prove.")
    parser.add_argument("--compared", type=int, default=3, help="Queries for the peers.")
    parser.add_argument("--seconds", type=float, default=60, help="A solver's time for a query.")
    options = parser.parse_args()
    print_header(["table", "method"], ["queries", "ms a query", "mean cost", "optimal's", "proved"])
    for name in cases(options.tables):
        model, rows, queries, groups = prepare(
            options.data, name, LARGE if options.large else SMALL
        )
        explainer = Optimal(one_hot=groups).fit(model, rows)
        explainer.explain(queries[:2])
        queries = queries[: 100 if options.large else None]
        seconds, result = timed(explainer.explain, queries)
        own = costs(result, rows, groups)

        def report(method, seconds, found, proved=""):
            means = (f"{np.mean(each):.5f}" for each in (found, own[: len(found)]))  # noqa: B023
            print_row(name, method, len(found), f"{1000 * seconds:,.2f}", *means, proved)  # noqa: B023

        report("`optimal`, in a batch", seconds / len(queries), own)
        alone = [timed(explainer.explain, queries[n : n + 1])[0] for n in range(sized(30, 1))]
        report("`optimal`, one at a time", np.mean(alone), own[: len(alone)])
        if options.proved:
            prover = Optimal(prove=True, time_limit=options.seconds, one_hot=groups)
            seconds, result = timed(prover.fit(model, rows).explain, queries[: options.proved])
            found = costs(result, rows, groups)
            report("`optimal:prove=true`", seconds / len(found), found, result.proved.sum())
        if options.peers:
            some = queries[: options.compared]
            results = run_peers(options.peers, model, rows, some, groups, options.seconds)
            for peer, each in results.items():
                report(peer, np.mean(each["seconds"]), each["costs"], sum(each["proved"]))


if __name__ == "__main__":
    main()
