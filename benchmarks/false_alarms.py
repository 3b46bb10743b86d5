"""Count false alarms, and the verdicts on releases that are known to leak or not to.

Strangers are rows that are in neither the training table nor the holdout. Whatever is made from
them alone cannot reveal the training rows, so every `leak` there is a false alarm.

    python benchmarks/false_alarms.py DATA_DIR [AUDITS_PER_TABLE]
"""

from collections import Counter

import numpy as np
import pandas as pd
from common import (
    AUDIT_SIZE,
    TABLES,
    cases,
    load,
    make_model,
    make_parser,
    order_by_time,
    print_header,
    print_row,
    sized,
)

import counterleak
from counterleak.explainers import DiceKdTree, Nice

ROWS_PER_PART = 2_500


def fair(train, holdout, rng):
    return train, holdout


def all_duplicates_removed(train, holdout, rng, share=1.0):
    keys = [pd.util.hash_pandas_object(t.iloc[:, :-1], index=False) for t in (holdout, train)]
    return train, holdout[~(keys[0].isin(keys[1]) & (rng.random(len(holdout)) < share))]


def half_of_duplicates_removed(train, holdout, rng):
    return all_duplicates_removed(train, holdout, rng, 0.5)


def mild_drift(train, holdout, rng, noise=1.0):
    """A noisy ranking on the first number decides the side, as a date would."""
    both = order_by_time(pd.concat([train, holdout]), noise, rng)
    return both[: len(train)], both[len(train) :]


def split_by_time(train, holdout, rng):
    """The first number decides the side. In the fraud table that is the time."""
    return mild_drift(train, holdout, rng, 1e-6)


def strangers_rows(strangers, train, holdout, seed):
    return {"released": strangers[: (300, 1_000, ROWS_PER_PART)[seed % 3]]}


def forty_strangers_rows(strangers, train, holdout, seed):
    return {"released": strangers[:40]}


def strangers_explainer(strangers, train, holdout, seed):
    rows, labels = strangers.iloc[:, :-1], strangers.iloc[:, -1]
    model = make_model("logistic").fit(rows, labels)
    return {"model": model, "explainer": (Nice, DiceKdTree)[seed % 2]().fit(model, rows, labels)}


def its_file_and_queries(strangers, train, holdout, seed):
    explainer = strangers_explainer(strangers, train, holdout, seed)["explainer"]
    queries = holdout.iloc[: (200, None)[seed // 2 % 2], :-1]
    return {"released": explainer.explain(queries).counterfactuals, "queries": queries}


def nice(strangers, train, holdout, seed):
    return {"model": "logistic"}


def holdout_rows(strangers, train, holdout, seed):
    return {"released": holdout[:500]}


def training_and_holdout_rows(strangers, train, holdout, seed):
    return {"released": pd.concat([train, holdout])}


def training_table(strangers, train, holdout, seed):
    return {"released": train}


def forty_training_rows(strangers, train, holdout, seed):
    return {"released": train[:40]}


def verdict(table, audited, spoil, seed):
    rng = np.random.default_rng(seed)
    size = min(ROWS_PER_PART, len(table) // 3)
    parts = rng.permutation(len(table))[: 3 * size].reshape(3, size)
    strangers, train, holdout = (table.iloc[part] for part in parts)
    train, holdout = spoil(train, holdout, rng)
    options = audited(strangers, train, holdout, seed)
    model, target = options.pop("model", None), table.columns[-1]
    return counterleak.audit(
        model,
        train,
        holdout,
        target=target,
        checks="membership",
        seed=seed,
        **options,
        **AUDIT_SIZE,
    ).verdict


def main():
    parser = make_parser(__doc__)
    parser.add_argument("audits_per_table", nargs="?", type=int, default=9)
    options = parser.parse_args()
    folder, count = options.data, options.audits_per_table
    tables = {name: load(folder, name) for name in TABLES}
    few = max(count // 9, 1)
    runs = [
        (strangers_rows, fair, [*tables] * count),
        (strangers_explainer, fair, [*tables] * 2 * few),
        (its_file_and_queries, fair, [*tables] * 2 * few),
        (forty_strangers_rows, fair, [*tables] * few),
        (strangers_rows, half_of_duplicates_removed, ["compas"] * count),
        (strangers_rows, all_duplicates_removed, ["compas"] * count),
        (strangers_rows, mild_drift, [*tables] * few),
        (strangers_rows, split_by_time, [*tables] * few),
        (nice, split_by_time, [*tables]),
        (holdout_rows, fair, [*tables]),
        (training_and_holdout_rows, fair, [*tables]),
        (training_table, fair, [*tables]),
        (forty_training_rows, fair, [*tables]),
    ]
    verdicts = "leak", "none-found", "inconclusive"
    print_header(["audited", "holdout"], ["audits", *verdicts])
    for audited, spoil, names in sized(runs, runs[2:8:4]):
        found = Counter(
            verdict(tables[name], audited, spoil, seed)
            for seed, name in enumerate(cases(sorted(names)))
        )
        labels = (each.__name__.replace("_", " ") for each in (audited, spoil))
        print_row(*labels, found.total(), *(found[each] for each in verdicts))


if __name__ == "__main__":
    main()
