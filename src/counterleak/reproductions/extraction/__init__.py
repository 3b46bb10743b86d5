"""The model extraction paper. Each task fits a model and its generators, and runs every attack."""

import pandas as pd

from counterleak.reproductions.datasets import Source
from counterleak.reproductions.extraction.parts import PARTS
from counterleak.reproductions.extraction.trial import FORMS, Plan, one_run
from counterleak.reproductions.study import Paper, Request
from counterleak.reproductions.units import Runner, Task

SOURCES = (
    Source("gmsc", "SeriousDlqin2yrs", width=10),
    Source("credit_fraud", "Class", width=30),
    Source("california_housing", "above_median", dropped=("MedHouseVal",), width=8),
)


def measure(request: Request, runner: Runner) -> list[pd.DataFrame]:
    plans = [Plan.quick(form) if request.quick else Plan(form) for form in FORMS]
    tasks = [
        Task(one_run, dataset, seed, plan)
        for dataset in request.datasets
        for plan in plans
        for seed in request.seeds
    ]
    return runner.run("Runs", tasks)


PAPER = Paper(
    name="extraction",
    citation="“Knowledge Distillation-Based Model Extraction Attack using Private Counterfactual "
    "Explanations”",
    sources=SOURCES,
    parts=PARTS,
    seeds=10,
    measure=measure,
)
