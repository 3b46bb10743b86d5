"""Time the 19 deterministic no-box scores against their direct formulas, and measure memory.

python benchmarks/nobox.py
"""

import runpy
import tracemalloc
from pathlib import Path

import numpy as np
from common import (
    make_parser,
    sized,
    timed,
)
from threadpoolctl import threadpool_limits

import counterleak

direct_scores = runpy.run_path(Path(__file__).parents[1] / "tests" / "direct.py")["direct_scores"]


def simulate(times):
    """Return targets, released rows and reference rows."""
    rng = np.random.default_rng(0)
    mixing = np.eye(20) + rng.normal(0, 0.15, (20, 20))
    counts = sized((1_000, 10_000, 500), (40, 100, 60))
    return [rng.normal(size=(times * count, 20)) @ mixing for count in counts]


# Idle BLAS threads spin, which would count against the direct formulas.
@threadpool_limits.wrap(1)
def main():
    make_parser(__doc__, data=False).parse_args()
    rows = simulate(1)
    theirs, expected = timed(lambda: direct_scores(*rows))
    names = list(expected)
    first, _ = timed(lambda: counterleak.nobox_scores(*rows, attacks=names))
    ours, found = timed(lambda: counterleak.nobox_scores(*rows, attacks=names))
    error = max(np.abs(found[n] - expected[n]).max() for n in names if not n.startswith("dpi"))
    print(f"direct {theirs:.2f} s, ours {ours:.2f} s: {theirs / ours:.0f} times")
    print(f"first call, with imports: {first:.2f} s; largest difference outside DPI: {error:.0e}")
    counterleak.nobox_scores(*rows)
    print(f"all 23 scores: {timed(lambda: counterleak.nobox_scores(*rows))[0]:.2f} s")

    rows = simulate(10)
    tracemalloc.start()
    seconds, _ = timed(lambda: counterleak.nobox_scores(*rows, attacks=names))
    print(f"ten times the rows: {seconds:.0f} s, {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
    tracemalloc.stop()


if __name__ == "__main__":
    main()
