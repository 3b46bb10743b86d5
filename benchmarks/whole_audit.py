"""Time a default audit against NICEx for its explanations and formulas for its no-box scores.

The audit's own calls are recorded. NICEx answers a random sample of them, and its time for the rest
is taken to be the same per query, unless --full is given. Times are CPU seconds.

    python benchmarks/whole_audit.py DATA_DIR [--full]
"""

import copy
import warnings
from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import (
    AUDIT_SIZE,
    can_run,
    cases,
    load,
    make_parser,
    print_header,
    print_row,
    sized,
    timed,
)
from nobox import direct_scores
from peers import Case
from threadpoolctl import threadpool_limits

import counterleak
from counterleak.explainers import Nice

SHARE = 0.02


def compare(folder, name, full):
    table = load(folder, name)
    case, fitted_on, asked = Case(table, trees=False), {}, {}
    config = {"columns": {word: {"kind": "categorical"} for word in case.categorical}}
    sides = {"y_train": case.labels, "y_holdout": case.holdout_labels, "config": config}
    sides |= AUDIT_SIZE | sized({}, {"checks": "membership"})

    def audit():
        return counterleak.audit(case.model, case.rows, case.holdout, **sides)

    def fitting(explainer, model, rows, labels, fit=Nice.fit_checked):
        fitted_on[explainer] = rows.astype(float), pd.Series(labels)
        return fit(explainer, model, rows, labels)

    def answering(explainer, rows, answers=Nice.answers):
        asked.setdefault(explainer, []).append(rows.astype(float))
        return answers(explainer, rows)

    # This run also loads the compiled code, as the peers' imports are not timed either.
    with mock.patch.multiple(Nice, fit_checked=fitting, answers=answering):
        found = audit().findings.membership
    ours, _ = timed(audit)

    assert asked
    if not can_run("nice"):
        return

    # Each shadow has rows of its own. NICEx is spared the training of their models.
    explaining = count = 0
    for explainer, batches in asked.items():
        peer, queries = copy.copy(case), pd.concat(batches)
        peer.rows, peer.labels = fitted_on[explainer]
        some = queries.sample(frac=1 if full else SHARE, random_state=0)
        setup, explain = timed(peer.nicex)
        explaining += setup + timed(partial(explain, some))[0] * len(queries) / len(some)
        count += len(queries)
    # Jitter keeps SciPy's densities from failing on codes. The sham release doubles the work.
    rng, values = np.random.default_rng(0), case.rows.to_numpy()
    sizes = 2 * found.sampling.members, found.copies.released, found.sampling.reference
    samples = [
        rng.choice(values, size) + rng.normal(0, 0.01, (size, values.shape[1])) for size in sizes
    ]
    scoring = 2 * timed(lambda: direct_scores(*samples))[0]
    seconds = f"{explaining:,.0f}", f"{scoring:.0f}", f"{ours:.1f}"
    print_row(name, f"{count:,}", *seconds, f"{(explaining + scoring) / ours:.0f}")


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--full", action="store_true", help="Give NICEx every query.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    figures = ["explanations", "NICEx, s", "formulas, s", "our whole audit, s", "ratio"]
    print_header(["table"], figures)
    with threadpool_limits(1):
        for name in cases(["acs_income", "adult", "heloc"]):
            compare(options.data, name, options.full)


if __name__ == "__main__":
    main()
