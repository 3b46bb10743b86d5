"""A whole default audit, against its explanations from NICEx and its no-box scores from formulas.

The audit's own calls are recorded. NICEx answers a random sample of them, and its time for the rest
is taken to be the same per query, unless --full is given. Times are CPU seconds.

    python benchmarks/whole_audit.py DATA_DIR [--full]
"""

import copy
import sys
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from nobox import cpu_seconds, direct_scores
from peers import Case
from tables import load
from threadpoolctl import threadpool_limits

import counterleak
from counterleak.explainers import Nice

SHARE = 0.02


def compare(folder, name, full):
    table = load(folder, name)
    case, pools, asked = Case(table, trees=False), {}, {}
    config = {"columns": {word: {"kind": "categorical"} for word in case.words}}
    sides = {"y_train": case.labels, "y_holdout": case.holdout_labels, "config": config}

    def audit():
        return counterleak.audit(case.model, case.rows, case.holdout, **sides)

    def fitting(explainer, model, rows, labels, fit=Nice.fit_checked):
        pools[explainer] = rows.astype(float), pd.Series(labels)
        return fit(explainer, model, rows, labels)

    def answering(explainer, rows, answers=Nice.answers):
        asked.setdefault(explainer, []).append(rows.astype(float))
        return answers(explainer, rows)

    # This run also loads the compiled code, as the peers' imports are not timed either.
    with mock.patch.multiple(Nice, fit_checked=fitting, answers=answering):
        found = audit().findings.membership
    ours, _ = cpu_seconds(audit)

    # Each shadow has rows of its own. NICEx is spared the training of their models.
    explaining = count = 0
    for explainer, batches in asked.items():
        peer, queries = copy.copy(case), pd.concat(batches)
        peer.rows, peer.labels = pools[explainer]
        some = queries.sample(frac=1 if full else SHARE, random_state=0)
        setup, explain = cpu_seconds(peer.nicex)
        explaining += setup + cpu_seconds(partial(explain, some))[0] * len(queries) / len(some)
        count += len(queries)
    # Jitter keeps SciPy's densities from failing on codes. The sham release doubles the work.
    rng, values = np.random.default_rng(0), case.rows.to_numpy()
    sizes = 2 * found.sampling.members, found.copies.released, found.sampling.reference
    piles = [
        rng.choice(values, size) + rng.normal(0, 0.01, (size, values.shape[1])) for size in sizes
    ]
    scoring = 2 * cpu_seconds(lambda: direct_scores(*piles))[0]
    print(
        f"| {name} | {count:,} | {explaining:,.0f} | {scoring:.0f} | {ours:.1f} "
        f"| {(explaining + scoring) / ours:.0f} |",
        flush=True,
    )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print("| table | explanations | NICEx, s | formulas, s | our whole audit, s | ratio |")
    print("|---|--:|--:|--:|--:|--:|")
    with threadpool_limits(1):
        for name in ("acs_income", "adult", "heloc"):
            compare(sys.argv[1], name, "--full" in sys.argv)
