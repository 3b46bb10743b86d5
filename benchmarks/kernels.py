"""Compare the inner loops' speed with a ceiling that is measured on the same core.

python benchmarks/kernels.py
"""

import numba
import numpy as np
import pandas as pd
from common import TINY, make_parser, print_header, print_row, sized, timed

from counterleak.attacks.extraction import students
from counterleak.attacks.extraction.query_log import QueryLog
from counterleak.attacks.membership.nobox.densities import _Kernels
from counterleak.core.encoding import Layout
from counterleak.core.parallel import deterministic
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import Predictions
from counterleak.models.builtin.network import NetworkClassifier
from counterleak.nets.layers import Layers
from counterleak.search.neighbours import Neighbours
from counterleak.stats import permutation
from counterleak.stats.regression import Regression

RNG = np.random.default_rng(0)
SIDE, ROWS, STUDENTS = sized((1_024, 50_000, 100), (128, 1_000, 1))


def rate(count, work):
    """Return operations per CPU second, from the best of three runs after a first one."""
    first, _ = timed(work)
    return count / (first if TINY else min(timed(work)[0] for _ in range(3)))


def products(dtype):
    square = RNG.random((SIDE, SIDE)).astype(dtype)
    return rate(10 * SIDE**3, lambda: [square @ square for _ in range(10)])


@numba.njit(fastmath=True)
def differences(cells, value, sums, rounds):
    """The least that a distance needs: a load, a difference and a sum, all in the nearest cache."""
    for _ in range(rounds):
        for i in range(len(cells)):
            sums[i] += max(cells[i], value) - min(cells[i], value)


def difference_rate(dtype):
    cells = RNG.integers(99, size=8_192 // np.dtype(dtype).itemsize).astype(dtype)
    sums = np.zeros_like(cells)
    rounds = sized(10**6, 100)
    return rate(rounds * len(cells), lambda: differences(cells, cells[0], sums, rounds))


def table(rows, columns):
    schema = Schema(tuple(range(columns)), ("numeric",) * columns, ("a", "b"))
    return Profile.with_values(schema, pd.DataFrame(RNG.normal(size=(rows, columns))))


def neighbours(norm):
    """In 48 independent dimensions no block can be skipped, so every cell is compared."""
    profile, values = table(500 + ROWS, 48)
    index = Neighbours(profile, values[500:])
    return rate(500 * ROWS * 48, lambda: index.nearest(values[:500], 1, norm))


def density():
    rows = RNG.normal(size=(10_000, 20))
    return rate(2_000 * 10_000, lambda: _Kernels(rows).log(rows[:2_000]))


def network():
    profile, values = table(8 * ROWS, 20)
    layers = Layers.initial((20, 64, 32, 2), "relu", RNG)
    model = NetworkClassifier(Layout(profile), layers)
    return rate(len(values) * sum(each.size for each in layers.weights), lambda: model(values))


def training():
    profile, values = table(200, 20)
    shares = RNG.dirichlet([1, 1], 200)
    seen = Predictions(shares.argmax(axis=1), shares)
    query_log = QueryLog(values, seen.classes, shares, np.arange(200), np.zeros(values.shape, bool))
    sizes = np.array([20, *students.HIDDEN, 2])
    # Two phases, each with one product forwards and two backwards.
    count = STUDENTS * 2 * 3 * students.STEPS_PER_PHASE * students.BATCH * (sizes[1:] @ sizes[:-1])
    return rate(
        count,
        lambda: students.train_students(profile, [query_log] * STUDENTS, [students.Loss()], RNG),
    )


def regression():
    rows, width = 400, 500
    features, targets = RNG.normal(size=(rows, width)), RNG.normal(size=(rows, 2))
    # A symmetric product, its Cholesky factor, and a triangular solve.
    count = 20 * (rows**2 * width + rows**3 / 6)
    return rate(count, lambda: Regression.fit(features, np.arange(width) // 9, targets, None, 20))


def relabelling():
    weights, is_member = RNG.random((2_000, 250)), np.arange(2_000) % 2 == 0
    count = permutation.PERMUTATIONS * weights.size
    return rate(count, lambda: permutation.permute(weights, is_member, RNG))


def measure():
    single, double = products(np.float32), products(np.float64)
    cells = RNG.random(4_096)
    exponentials = rate(10**4 * len(cells), lambda: [np.exp(cells) for _ in range(10**4)])
    kernels = [
        ("Nearest rows, L1", "16-bit differences", neighbours(1), difference_rate(np.uint16)),
        ("Nearest rows, L2", "64-bit differences", neighbours(2), difference_rate(np.float64)),
        ("Kernel densities", "exponentials", density(), exponentials),
        ("A network's predictions", "32-bit multiply-adds", network(), single),
        ("Training students", "32-bit multiply-adds", training(), single),
        ("The adaptive regression", "64-bit multiply-adds", regression(), double),
        ("The permutation test", "32-bit multiply-adds", relabelling(), single),
    ]
    print_header(["kernel", "counts"], ["billions a second", "ceiling", "share"])
    for name, operation, ours, most in kernels:
        print_row(name, operation, f"{ours / 1e9:.1f}", f"{most / 1e9:.1f}", f"{ours / most:.0%}")


def main():
    make_parser(__doc__, data=False).parse_args()
    with deterministic():
        measure()


if __name__ == "__main__":
    main()
