"""The membership inference paper of Babaei et al. Its tables share one set of counterfactuals."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from counterleak.core.parallel import deterministic
from counterleak.reproductions.datasets import Source
from counterleak.reproductions.membership import attacks, measurements
from counterleak.reproductions.membership.parts import PARTS
from counterleak.reproductions.membership.trial import DICE_GRID, METHODS, Method, counterfactuals
from counterleak.reproductions.study import Paper, Request
from counterleak.reproductions.units import Runner, Task

_ADULT = ("workclass", "education", "marital-status", "occupation", "relationship", "race", "sex")
_ACS = ("COW", "SCHL", "MAR", "OCCP", "POBP", "RELP", "SEX", "RAC1P")
_COMPAS = ("sex", "race", "c_charge_degree")
_RECORD = ("juv_fel_count", "juv_misd_count", "juv_other_count", "priors_count")
SOURCES = (
    Source("adult", "income", ("age", *_ADULT, "hours-per-week"), categorical=_ADULT),
    Source("acs_income", "income", ("AGEP", *_ACS, "WKHP"), categorical=_ACS),
    Source("compas", "low_risk", ("age", *_COMPAS, *_RECORD), categorical=_COMPAS),
    Source(
        "heloc",
        "RiskPerformance",
        categorical=("MaxDelq2PublicRecLast12M", "MaxDelqEver"),
        width=23,
    ),
)

_QUICK_ROWS = 2_500

Work = Callable[[Task[Method]], pd.DataFrame]
# For each part, the work that fills its tables and the explainers that it is done for.
_WORK: dict[str, tuple[tuple[Work, ...], tuple[Method, ...]]] = {
    "table1": ((measurements.accuracy,), METHODS[:1]),
    "table3": ((measurements.quality,), METHODS),
    "table4": ((attacks.no_box, attacks.with_calls), METHODS),
    "individual": ((attacks.no_box,), METHODS),
    "roc": ((attacks.no_box, attacks.with_calls), METHODS),
    "distributions": ((measurements.distributions,), METHODS),
    "release-size": ((measurements.release_size,), METHODS),
    "attack-size": ((measurements.attack_size,), METHODS),
    "dice": ((measurements.dice_settings,), DICE_GRID),
    "confidence": ((measurements.confidence_bins,), METHODS[:2]),
}


def measure(request: Request, runner: Runner) -> list[pd.DataFrame]:
    datasets = [each.sampled(_QUICK_ROWS) if request.quick else each for each in request.datasets]
    # Parts share work, and work shares counterfactuals: each is listed once.
    needed = dict.fromkeys(
        (work, (dataset, seed, method))
        for dataset in datasets
        for part in request.parts
        if part.covers(dataset)
        for method in _WORK[part.name][1]
        if not (request.quick and method.is_interior)
        for work in _WORK[part.name][0]
        for seed in request.seeds
    )
    makers = {case: Task(counterfactuals, *case) for _, case in needed}
    made = dict(zip(makers, runner.run("Counterfactuals", list(makers.values())), strict=True))
    tasks = [replace(makers[case], work=work, earlier=made[case]) for work, case in needed]
    return runner.run("Measurements", tasks) + _own_attacks(request, tasks, runner)


def _own_attacks(request: Request, tasks: list[Task[Method]], runner: Runner) -> list[pd.DataFrame]:
    """Run the user's attacks here and uncached, as their code may change or not be importable."""
    names, sheets = [name for attack in request.attacks for name in attack.names], []
    tasks = [task for task in tasks if task.work is attacks.with_calls and names]
    for done, task in enumerate(tasks, 1):
        with deterministic():
            sheets.append(attacks.play(task, request.attacks, names))
        runner.progress(f"Your attacks: {done} of {len(tasks)} done ({task.label})")
    return sheets


PAPER = Paper(
    name="membership",
    citation="Babaei, Wang, Lautraite, Arcolezi, Aïvodji and Gambs, “Quantifying the Privacy of "
    "Counterfactuals by Leveraging Membership Inference Attacks Against Synthetic Data”, "
    "FAccT 2026",
    sources=SOURCES,
    parts=PARTS,
    seeds=5,
    measure=measure,
    attacked="table4",
)
