"""Run OCEAN and treecf's exact mode for optimal.py, in a Python that has them.

Whole numbers stay whole, one-hot groups stay one-hot, and a change costs its share of the range.
The last line of output is JSON: by peer, each query's CPU seconds, cost and whether it was proved.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd


def treecf_solver(folder, rows, groups, spans, seconds):
    from treecf import Explainer, OneHot, Target
    from xgboost import XGBClassifier

    model = XGBClassifier(n_jobs=1)
    model.load_model(folder / "model.json")
    members = {name for group in groups for name in group}
    explainer = Explainer(
        model,
        normalizers=spans.to_numpy(),
        constraints=[OneHot(tuple(group)) for group in groups],
        value_policy={n: "integer" for n in rows if is_whole(rows[n]) and n not in members},
    )

    def solve(query):
        is_second = model.predict(query.to_frame().T)[0]
        target = Target.probability(range=(0.0, 0.5) if is_second else (0.5, 1.0))
        # The time limit ends the search, and not the number of nodes.
        row = query.to_numpy(float)
        found = explainer.explain(row, target, "exact", seconds, seed=0, node_budget=10**12)
        return getattr(found, "distance", np.nan), found.proof == "optimal"

    return solve


def ocean_solver(folder, rows, groups, spans, seconds):
    """OCEAN has no prices, so the rows and the model's thresholds are divided by the ranges."""
    from ocean import ConstraintProgrammingExplainer
    from ocean.feature import parse_features
    from xgboost import XGBClassifier

    members = {name for group in groups for name in group}
    numbers = [name for name in rows if name not in members]
    whole = np.array([is_whole(rows[name]) for name in rows])
    scale = spans.where(spans.index.isin(numbers), 1.0)
    # OCEAN reads the levels of each feature from this table, and names a member "group code".
    table, names = (rows / scale)[numbers], list(numbers)
    for number, group in enumerate(groups):
        codes = [f"c{code:03}" for code in range(len(group))]
        table[f"group{number}"] = np.resize(codes, len(table))
        names += [f"group{number} {code}" for code in codes]
    encoded = tuple(table.columns[len(numbers) :])
    _, mapper = parse_features(table, encoded=encoded, scale=False)

    stored = json.loads((folder / "model.json").read_text())
    stored["learner"] |= {"feature_names": names, "feature_types": []}
    for tree in stored["learner"]["gradient_booster"]["model"]["trees"]:
        column, cuts = np.array(tree["split_indices"]), np.array(tree["split_conditions"])
        scaled = np.where(whole[column], np.ceil(cuts) - 0.5, cuts) / scale.to_numpy()[column]
        tree["split_conditions"] = np.where(
            np.less(tree["left_children"], 0), cuts, scaled
        ).tolist()
    model = XGBClassifier(n_jobs=1)
    model.load_model(bytearray(json.dumps(stored).encode()))
    explainer = ConstraintProgrammingExplainer(model, mapper=mapper)

    def solve(query):
        own = (query / scale).to_numpy(float)
        wanted = 1 - int(model.predict(own[None])[0])
        found = explainer.explain(own, y=wanted, norm=1, max_time=seconds, num_workers=1)
        if found is None:
            return np.nan, False
        # Thresholds lie midway between whole numbers, and OCEAN stops just past one.
        change = np.abs(found.to_numpy() - own) * scale.to_numpy()
        cost = np.where(whole, np.ceil(change - 0.25), change) @ (1 / spans).to_numpy()
        return float(cost), explainer.Status == "OPTIMAL"

    return solve


def is_whole(column):
    return bool((column == column.round()).all())


def compare(folder, groups, seconds):
    folder = Path(folder)
    rows, queries = (pd.read_csv(folder / f"{name}.csv") for name in ("rows", "queries"))
    spans = (rows.max() - rows.min()).astype(float).replace(0.0, 1.0)
    spans[[name for group in groups for name in group]] = 2.0
    results = {}
    for peer, build in (("treecf", treecf_solver), ("OCEAN", ocean_solver)):
        solve = build(folder, rows, groups, spans, seconds)
        results[peer] = each = {"seconds": [], "costs": [], "proved": []}
        for _, query in queries.iterrows():
            start = time.process_time()
            cost, is_proved = solve(query)
            each["seconds"].append(time.process_time() - start)
            each["costs"].append(cost)
            each["proved"].append(is_proved)
    print(json.dumps(results))


def main():
    if "--tiny" in sys.argv:
        print("Skipped: optimal.py runs this file, with --peers.")
    else:
        compare(**json.loads(sys.argv[1]))


if __name__ == "__main__":
    main()
