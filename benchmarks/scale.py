"""Wall time and peak memory of a default audit on large and awkward simulated tables.

python benchmarks/scale.py
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

import counterleak

# Rows, numeric columns, classes, and the values of one extra categorical column.
SHAPES = [
    (1_000, 20, 2, 0),
    (100_000, 20, 2, 0),
    (1_000_000, 20, 2, 0),
    (5_000, 500, 2, 0),
    (10_000, 15, 30, 0),
    (100_000, 15, 2, 10_000),
]


def simulate(rows, columns, classes, categories):
    """The class is in column y."""
    shape = {"n_informative": min(12, columns - 2), "n_clusters_per_class": 1}
    X, y = make_classification(rows, columns, n_classes=classes, random_state=0, **shape)
    table = pd.DataFrame(X).add_prefix("x")
    if categories:
        # A long tail, as real categories have.
        shares = 1 / np.arange(1, categories + 1) ** 0.5
        codes = np.random.default_rng(0).choice(categories, rows, p=shares / shares.sum())
        table["kind"] = pd.Series(codes).map("k{}".format)
    return table.assign(y=y)


def audit(*shape):
    table = simulate(*shape)
    start = time.perf_counter()
    counterleak.audit(None, table, target="y")
    return time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    print("| rows | numeric columns | classes | categories | seconds | peak GB |")
    print("|--:|--:|--:|--:|--:|--:|")
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for shape in SHAPES:
            seconds, memory = fresh.submit(audit, *shape).result()
            sizes = " | ".join(f"{each:,}" for each in shape)
            print(f"| {sizes} | {seconds:.0f} | {memory:.1f} |", flush=True)
