"""Babaei et al.'s membership paper. Counterfactuals are made once, and every table reads those."""

from collections.abc import Callable
from dataclasses import replace

import pandas as pd

from counterleak.core.parallel import deterministic
from counterleak.reproductions.datasets import Source
from counterleak.reproductions.membership import ablations, attacks, describing
from counterleak.reproductions.membership.methods import DICE_GRID, METHODS, Method
from counterleak.reproductions.membership.parts import PARTS
from counterleak.reproductions.membership.trial import counterfactuals
from counterleak.reproductions.paper import Order, Paper
from counterleak.reproductions.units import Runner, Unit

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

Work = Callable[[Unit[Method]], pd.DataFrame]
# For each part, the work that fills its tables and the explainers that it is done for.
_WORK: dict[str, tuple[tuple[Work, ...], tuple[Method, ...]]] = {
    "table1": ((describing.accuracy,), METHODS[:1]),
    "table3": ((describing.quality,), METHODS),
    "table4": ((attacks.no_box, attacks.with_calls), METHODS),
    "individual": ((attacks.no_box,), METHODS),
    "roc": ((attacks.no_box, attacks.with_calls), METHODS),
    "distributions": ((describing.distributions,), METHODS),
    "release-size": ((ablations.release_size,), METHODS),
    "attack-size": ((ablations.attack_size,), METHODS),
    "dice": ((ablations.dice_settings,), DICE_GRID),
    "confidence": ((ablations.confidence_bins,), METHODS[:2]),
}


def measure(order: Order, runner: Runner) -> list[pd.DataFrame]:
    datasets = [each.sampled(_QUICK_ROWS) if order.quick else each for each in order.datasets]
    # Parts share work, and work shares counterfactuals: each is listed once.
    tasks = dict.fromkeys(
        (work, (dataset, seed, method))
        for dataset in datasets
        for part in order.parts
        if part.covers(dataset)
        for method in _WORK[part.name][1]
        if not (order.quick and method.is_interior)
        for work in _WORK[part.name][0]
        for seed in order.seeds
    )
    makers = {case: Unit(counterfactuals, *case) for _, case in tasks}
    made = dict(zip(makers, runner.run("Counterfactuals", list(makers.values())), strict=True))
    units = [replace(makers[case], work=work, earlier=made[case]) for work, case in tasks]
    return runner.run("Measurements", units) + _own_attacks(order, units, runner)


def _own_attacks(order: Order, units: list[Unit[Method]], runner: Runner) -> list[pd.DataFrame]:
    """Never cached, since their code may change, and run here, since it may not be importable."""
    names, sheets = [name for attack in order.attacks for name in attack.names], []
    units = [unit for unit in units if unit.work is attacks.with_calls and names]
    for done, unit in enumerate(units, 1):
        with deterministic():
            sheets.append(attacks.play(unit, order.attacks, names))
        runner.progress(f"Your attacks: {done} of {len(units)} done ({unit.label})")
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
