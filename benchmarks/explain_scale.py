"""Time each explainer's fit and answers, in CPU seconds, on simulated tables of extreme shapes.

python benchmarks/explain_scale.py [SPEC ...]
"""

import resource

import numpy as np
import pandas as pd
from common import (
    cases,
    make_model,
    make_parser,
    print_header,
    print_row,
    timed,
)

from counterleak import Config
from counterleak.explainers import EXPLAINERS
from counterleak.pipeline.explainer_source import choose_explainer

# Training rows, numeric columns, categorical columns, categories in each, classes and queries.
SHAPES = [
    (1_000, 10, 2, 5, 2, 100),
    (1_000_000, 20, 2, 10, 2, 2_000),
    (20_000, 20, 2, 10, 2, 20_000),
    (5_000, 300, 0, 0, 2, 200),
    (50_000, 10, 2, 5_000, 2, 2_000),
    (10_000, 15, 0, 0, 20, 2_000),
]


def simulate(count, numbers, categorical, levels, classes):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(count, numbers))).add_prefix("x")
    merit = rows.to_numpy() @ (
        rng.normal(size=(numbers, classes)) / np.arange(1, numbers + 1)[:, None]
    )
    for j in range(categorical):
        codes = rng.zipf(1.3, count) % levels
        rows[f"w{j}"] = pd.Series(codes).map("c{}".format)
        merit += 0.5 * rng.normal(size=(levels, classes))[codes]
    return rows, (3 * merit + rng.gumbel(size=merit.shape)).argmax(axis=1)


def main():
    parser = make_parser(__doc__, data=False)
    parser.add_argument("specs", nargs="*", default=cases(EXPLAINERS))
    specs = parser.parse_args().specs
    print_header([], ["rows", "numbers", "categories", "classes", "queries", "model", *specs])
    for count, numbers, categorical, levels, classes, asked in cases(SHAPES):
        table, labels = simulate(count + asked, numbers, categorical, levels, classes)
        rows, labels, queries = table[:count], labels[:count], table[count:]
        for name in cases(["mlp", "boosting"]):
            model, cells = make_model(name, 0).fit(rows[:10_000], labels[:10_000]), []
            for spec in specs:
                explainer = choose_explainer(spec, Config(), 0).explainer
                fitting, _ = timed(explainer.fit, model, rows, labels)
                explaining, result = timed(explainer.explain, queries)
                missed, seconds = len(result.failures) / asked, f"{fitting:.1f} + {explaining:.1f}"
                cells.append(f"{seconds} ({missed:.1%} missed)" if missed else seconds)
            shape = count, numbers, categorical * levels, classes, asked
            print_row(*(f"{each:,}" for each in shape), name, *cells)
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    main()
