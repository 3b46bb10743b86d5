"""Compare the model extraction attacks, and time the training of the paper's students.

python benchmarks/extraction.py DATA_DIR [attacks] [others] [boundary] [students]
"""

import os
import tempfile
import time
import warnings

import numpy as np
from common import (
    TINY,
    cases,
    load,
    parse_parts,
    print_header,
    print_row,
    sized,
)
from sklearn.neural_network import MLPClassifier

from counterleak import Config
from counterleak.attacks.extraction import students as student
from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.published import Clamp, Direct, DualCf, Kd, random_queries
from counterleak.attacks.extraction.query_log import query_service
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.auditor.auditor import Auditor
from counterleak.auditor.extraction.check import BUDGETS, check_extraction, outline_of
from counterleak.auditor.options import Options
from counterleak.auditor.splits import split_holdout
from counterleak.core.encoding import Layout
from counterleak.core.parallel import deterministic
from counterleak.pipeline import Data, Pipeline
from counterleak.pipeline.explainer_source import choose_explainer

PAPERS = [
    (name, "deep", "countergan", True) for name in ("gmsc", "credit_fraud", "california_housing")
]
PAPERS += [(name, "boosting", "nice", False) for name in ("adult", "heloc")]
OTHERS = [
    ("acs_income", "mlp", "nice", False),
    ("compas", "forest", "dice-kdtree", False),
    ("gmsc_raw", "boosting", "nice", False),
    ("heloc", "logistic", "scfe", False),
]
SEEDS = cases([0, 1, 2])


def set_up_audit(folder, name, model, explainer, balanced, seed, config=None):
    rows = load(folder, name)
    target, config = rows.columns[-1], Config.parse(config or {})
    if balanced:
        rows = rows.groupby(target).sample(rows[target].value_counts().min(), random_state=seed)
    pipeline = Pipeline(model, Data(rows, target=target), config, auditing=True, seed=seed)
    chosen = choose_explainer(explainer, config, seed).explainer
    audit_target = Auditor(pipeline, [], Options(seed)).explained_by(chosen, ())
    return audit_target, split_holdout(
        audit_target.data.holdout, 1_000, np.random.default_rng(seed)
    )


def agreements(folder, setting, attacks, budgets, config=None):
    """Return the mean balanced agreement by outsider, attack, explanations and calls."""
    found = {}
    for seed in SEEDS:
        audit_target, holdout_split = set_up_audit(folder, *setting, seed, config)
        service, options = audit_target.deploy()[0], Options(seed, extraction=attacks)
        for p in check_extraction(
            audit_target.model, service, holdout_split, budgets, None, options
        ).curves:
            key = p.outsider, p.attack, p.explanations, p.calls
            found[key] = found.get(key, 0) + p.balanced_agreement.value / len(SEEDS)
    return found


def attacks(folder, settings=PAPERS):
    columns = {
        "`direct`, 100": ("schema", "direct", True, 100),
        "`kd`, 100": ("schema", "kd", True, 100),
        "`kd`, 200": ("schema", "kd", True, 200),
        "`adaptive`, 100": ("schema", "adaptive", True, 100),
        "the same, no explanations": ("schema", "adaptive", False, 100),
        "the same, real rows": ("rows", "adaptive", True, 100),
    }
    print_header(["table, model, explainer"], [*columns, "errors saved"])
    lines = {}
    for setting in sized(settings, OTHERS[:1]):
        found = agreements(folder, setting, (Adaptive(), Kd(), Direct()), (100, 200))
        lines[", ".join(setting[:3])] = [found[key] for key in columns.values()]
    for label, line in (lines | {"mean": np.mean(list(lines.values()), axis=0)}).items():
        saved = 1 - (1 - line[3]) / (1 - line[1])
        print_row(label, *(f"{each:.3f}" for each in line), f"{saved:.0%}")


def others(folder):
    attacks(folder, OTHERS)


def boundary(folder):
    """Run `dual_cf` and `clamp` as their papers do, with real queries and minimal changes."""
    figures = ["calls", "no explanations", "`direct`", "attack", "its agreement"]
    print_header(["table", "explained"], figures)
    duals = ((DualCf(), 20), (DualCf(), 40), (DualCf(examples="counterfactuals"), 40))
    plans = [(name, *dual, None) for name in ("gmsc", "heloc") for dual in duals]
    plans += [
        (n, Clamp(), 100, c) for n, c in (("adult", ">50K"), ("compas", 1), ("heloc", "Good"))
    ]
    for name, attack, calls, favourable in cases(plans):
        config = {"decision": {"favourable": favourable}}
        found = agreements(
            folder, (name, "mlp", "scfe", True), (Direct(), attack), (calls,), config
        )
        keys = [("direct", False), ("direct", True), (attack.spec, True)]
        alone, plain, theirs = (found["rows", *key, calls] for key in keys)
        explained = "every decision" if favourable is None else "rejections"
        print_row(
            name,
            explained,
            calls,
            f"{alone:.3f}",
            f"{plain:.3f}",
            f"`{attack.spec}`",
            f"{theirs:.3f}",
        )


def students(folder):
    """Time three services, five budgets and ten repeats, for `direct` and for six alphas."""
    rng, query_logs = np.random.default_rng(0), []
    for explainer, explains in cases(
        [
            ("countergan", False),
            ("countergan", True),
            ("countergan:steps=100", True),
        ]
    ):
        audit_target, holdout_split = set_up_audit(
            folder, "gmsc", *sized(("deep", explainer), ("mlp", "nice")), True, 0
        )
        outline = outline_of(audit_target.model, holdout_split.reference.rows)
        outsider = ExtractionOutsider(
            audit_target.deploy()[0], outline, np.empty((0, len(outline.low)))
        )
        queries = [random_queries(outsider, max(BUDGETS), rng) for _ in cases(range(10))]
        logs = query_service(outsider.service, outline, queries, explains)
        query_logs += [query_log.within(calls) for query_log in logs for calls in cases(BUDGETS)]
    sweeps = [[student.Loss()], [student.Loss(alpha) for alpha in np.linspace(0, 0.5, 6)]]
    sweeps = cases(sweeps)

    start = time.process_time()
    for losses in sweeps:
        student.train_students(outline, query_logs, losses, rng)
    ours, start = time.process_time() - start, time.process_time()
    # Every student takes one phase of steps, and each sweep's best a second.
    phases = sum(len(losses) + 1 for losses in sweeps)
    for query_log in query_logs * phases:
        rows = rng.choice(len(query_log), student.STEPS_PER_PHASE * student.BATCH)
        network = MLPClassifier(
            student.HIDDEN, batch_size=student.BATCH, learning_rate_init=student.LEARNING_RATE
        )
        network.partial_fit(
            Layout(outline).dense(query_log.values)[rows], query_log.classes[rows], classes=[0, 1]
        )
    theirs = time.process_time() - start
    count = len(query_logs) * sum(map(len, sweeps))
    print(f"{count} students: {ours:.1f} s, scikit-learn {theirs:.1f} s, {theirs / ours:.1f} times")


def main():
    parts = {part.__name__: part for part in (students, attacks, others, boundary)}
    folder, chosen = parse_parts(__doc__, parts)
    with (
        tempfile.TemporaryDirectory() as cache,
        deterministic(),
        warnings.catch_warnings(action="ignore"),
    ):
        if not TINY:
            # An empty cache, so that compiling is timed too.
            os.environ["JAX_COMPILATION_CACHE_DIR"] = cache
        for name in sized(chosen, ["students", "attacks"]):
            parts[name](folder)


if __name__ == "__main__":
    main()
