"""The 19 deterministic no-box scores against their direct formulas: CPU time, and memory at scale.

python benchmarks/nobox.py
"""

import runpy
import time
import tracemalloc
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

import counterleak

direct_scores = runpy.run_path(Path(__file__).parents[1] / "tests" / "direct.py")["direct_scores"]


def piles(times):
    rng = np.random.default_rng(0)
    mixing = np.eye(20) + rng.normal(0, 0.15, (20, 20))
    return [rng.normal(size=(times * count, 20)) @ mixing for count in (1_000, 10_000, 500)]


def cpu_seconds(work):
    start = time.process_time()
    result = work()
    return time.process_time() - start, result


def main():
    rows = piles(1)
    theirs, expected = cpu_seconds(lambda: direct_scores(*rows))
    names = list(expected)
    first, _ = cpu_seconds(lambda: counterleak.nobox_scores(*rows, attacks=names))
    ours, found = cpu_seconds(lambda: counterleak.nobox_scores(*rows, attacks=names))
    error = max(np.abs(found[n] - expected[n]).max() for n in names if not n.startswith("dpi"))
    print(f"direct {theirs:.2f} s, ours {ours:.2f} s: {theirs / ours:.0f} times")
    print(f"first call, with imports: {first:.2f} s; largest difference outside DPI: {error:.0e}")
    counterleak.nobox_scores(*rows)
    print(f"all 23 scores: {cpu_seconds(lambda: counterleak.nobox_scores(*rows))[0]:.2f} s")

    rows = piles(10)
    tracemalloc.start()
    seconds, _ = cpu_seconds(lambda: counterleak.nobox_scores(*rows, attacks=names))
    print(f"ten times the rows: {seconds:.0f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")


if __name__ == "__main__":
    # Idle BLAS threads spin, which would count against the direct form.
    with threadpool_limits(1):
        main()
