"""How often the audit cries wolf.

The model and the explainer are both fitted on strangers, so nothing can reveal the "training" rows
and every `leak` is a false alarm. The unfair scenarios then spoil the holdout in common ways.

    python benchmarks/false_alarms.py DATA_DIR [AUDITS_PER_TABLE]
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from tables import TABLES, load

import counterleak
from counterleak.explainers import DiceKdTree, Nice

ROWS_PER_PART = 2_500


def fair(train, holdout, rng):
    return train, holdout


def half_of_twins_removed(train, holdout, rng):
    keys = [pd.util.hash_pandas_object(t.iloc[:, :-1], index=False) for t in (holdout, train)]
    return train, holdout[~(keys[0].isin(keys[1]) & (rng.random(len(holdout)) < 0.5))]


def split_by_first_number(train, holdout, rng):
    """A mild drift: a noisy ranking on one column decides the side, as a date would."""
    both = pd.concat([train, holdout])
    rank = both.select_dtypes("number").iloc[:, 0].rank(pct=True).to_numpy()
    order = np.argsort(rank + rng.normal(0, 1, len(both)))
    return both.iloc[order[: len(train)]], both.iloc[order[len(train) :]]


def verdict(table, scenario, seed):
    rng = np.random.default_rng(seed)
    size = min(ROWS_PER_PART, len(table) // 3)
    parts = rng.permutation(len(table))[: 3 * size].reshape(3, size)
    strangers, train, holdout = (table.iloc[part] for part in parts)
    rows, labels = strangers.iloc[:, :-1], strangers.iloc[:, -1]
    columns = make_column_transformer(
        (
            make_pipeline(SimpleImputer(), StandardScaler()),
            make_column_selector(dtype_include="number"),
        ),
        (OneHotEncoder(handle_unknown="ignore"), make_column_selector(dtype_exclude="number")),
    )
    model = make_pipeline(columns, LogisticRegression(max_iter=1000)).fit(rows, labels)
    explainer = (Nice, DiceKdTree)[seed % 2]().fit(model, rows, labels)
    return counterleak.audit(
        model,
        *scenario(train, holdout, rng),
        target=labels.name,
        explainer=explainer,
        checks="membership",
        seed=seed,
    ).verdict


def main(folder, count=30):
    tables = {name: load(folder, name) for name in TABLES}
    runs = [
        (fair, [(name, count) for name in tables]),
        (half_of_twins_removed, [("compas", 2 * count)]),
        (split_by_first_number, [(name, count // 3) for name in tables]),
    ]
    print("| scenario | audits | leak | none-found | inconclusive |\n|---|--:|--:|--:|--:|")
    for scenario, plan in runs:
        names = [name for name, audits in plan for _ in range(audits)]
        found = Counter(verdict(tables[name], scenario, seed) for seed, name in enumerate(names))
        counts = " | ".join(str(found[each]) for each in ("leak", "none-found", "inconclusive"))
        print(f"| {scenario.__name__.replace('_', ' ')} | {len(names)} | {counts} |", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], *map(int, sys.argv[2:]))
