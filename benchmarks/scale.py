"""Measure the wall time and peak memory of a default audit on large and awkward simulated tables.

python benchmarks/scale.py
"""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd
from common import (
    AUDIT_SIZE,
    cases,
    make_parser,
    print_header,
    print_row,
    sized,
    timed,
)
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
    """Return a simulated table, with the class in column y."""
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
    size = AUDIT_SIZE | sized({}, {"checks": "membership"})
    seconds, _ = timed(counterleak.audit, None, table, target="y", clock=time.perf_counter, **size)
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def main():
    make_parser(__doc__, data=False).parse_args()
    print_header([], ["rows", "numeric columns", "classes", "categories", "seconds", "peak GB"])
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as fresh:
        for shape in cases(SHAPES):
            seconds, memory = fresh.submit(audit, *shape).result()
            print_row(*(f"{each:,}" for each in shape), f"{seconds:.0f}", f"{memory:.1f}")


if __name__ == "__main__":
    main()
