"""The extraction paper. One unit is one run: a model, its generators, and every attack on them."""

import pandas as pd

from counterleak.reproductions.datasets import Source
from counterleak.reproductions.extraction.parts import PARTS
from counterleak.reproductions.extraction.trial import FORMS, Plan, one_run
from counterleak.reproductions.paper import Order, Paper
from counterleak.reproductions.units import Runner, Unit

SOURCES = (
    Source("gmsc", "SeriousDlqin2yrs", width=10),
    Source("credit_fraud", "Class", width=30),
    Source("california_housing", "above_median", dropped=("MedHouseVal",), width=8),
)


def measure(order: Order, runner: Runner) -> list[pd.DataFrame]:
    plans = [Plan.quick(form) if order.quick else Plan(form) for form in FORMS]
    units = [
        Unit(one_run, dataset, seed, plan)
        for dataset in order.datasets
        for plan in plans
        for seed in order.seeds
    ]
    return runner.run("Runs", units)


PAPER = Paper(
    name="extraction",
    citation="“Knowledge Distillation-Based Model Extraction Attack using Private Counterfactual "
    "Explanations”",
    sources=SOURCES,
    parts=PARTS,
    seeds=10,
    measure=measure,
)
