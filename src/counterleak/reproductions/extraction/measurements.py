"""Measure the extraction paper's Figure 3 (agreement) and Tables 1 and 2 (quality)."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import pandas as pd

from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.published import random_queries
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.extraction.students import Loss, train_students
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.core.random import stream
from counterleak.core.service import Service
from counterleak.core.types import Floats, Ints
from counterleak.reproductions.units import Sheet

NONE, FLOOR = "none", "constant guess"
# A service and an attack.
Scenario = tuple[str, str]
PUBLISHED = tuple(
    (service, attack) for service in ("countergan", "noisy", NONE) for attack in ("kd", "direct")
)

_ALPHAS = [Loss(alpha) for alpha in np.linspace(0, 0.5, 6).tolist()]
_SERVICE_PAIRS = (
    ("countergan", NONE),
    ("noisy", "countergan"),
    ("noisy", NONE),
    ("noisy", "trained-less"),
)
_ATTACK_PAIRS = (
    ("kd", "direct"),
    ("kd", "direct-best"),
    ("kd-blind", "direct"),
    ("adaptive", "kd"),
)

# From a student to its agreement with the model on the test rows.
Agreement = Callable[[Callable[[Floats], Ints]], float]


def record_agreement(
    sheet: Sheet,
    outsiders: Mapping[str, ExtractionOutsider],
    budgets: Sequence[int],
    evaluation: Floats,
    truth: Ints,
    seed: int,
) -> None:
    """Record each attack's agreement on each service, and the paired differences between them.

    `outsiders` has one entry per explainer. All explainers get the same random queries.
    """

    def agreement(student: Callable[[Floats], Ints]) -> float:
        return float(np.mean(student(evaluation) == truth))

    found = dict(_with_students(outsiders, budgets, agreement, seed))
    for name, outsider in outsiders.items():
        surrogates = list(Adaptive().copy(outsider, budgets, 1, stream(seed, "adaptive")))
        for service, explained in ((name, True), (NONE, False)):
            students = [each.decide for each in surrogates if each.explanations == explained]
            found[service, "adaptive"] = np.array(list(map(agreement, students)))
    found[NONE, FLOOR] = np.full(len(budgets), np.bincount(truth).max() / len(truth))

    for scenario in (*PUBLISHED, (NONE, FLOOR)):
        _record(
            sheet, "figure3", budgets, found[scenario], explainer=scenario[0], attack=scenario[1]
        )
    for (service, attack), agreements in found.items():
        _record(sheet, "added", budgets, agreements, explainer=service, attack=attack)
    differences = [
        (f"{a} over {b}", attack, found[a, attack] - found[b, attack])
        for a, b in _SERVICE_PAIRS
        for attack in ("direct", "kd", "kd-blind-all", "adaptive")
    ] + [
        (f"{a} over {b}", service, found[service, a] - found[service, b])
        for a, b in _ATTACK_PAIRS
        for service in (NONE, "countergan", "noisy")
    ]
    for comparison, given, difference in differences:
        with_mean = np.append(difference, difference.mean())
        _record(sheet, "gains", [*budgets, "mean"], with_mean, comparison=comparison, given=given)


def _with_students(
    outsiders: Mapping[str, ExtractionOutsider],
    budgets: Sequence[int],
    agreement: Agreement,
    seed: int,
) -> Iterator[tuple[Scenario, Floats]]:
    anyone = next(iter(outsiders.values()))
    queries = [random_queries(anyone, max(budgets), stream(seed, "queries"))]
    logs = {NONE: query_service(anyone.service, anyone.outline, queries, False)[0]}
    for name, outsider in outsiders.items():
        logs[name] = query_service(outsider.service, outsider.outline, queries, True)[0]
    everything = [each.within(calls) for each in logs.values() for calls in budgets]
    # Where there are counterfactuals, the paper's students learn from those alone.
    answers = [
        each.take(each.is_counterfactual) if each.is_counterfactual.any() else each
        for each in everything
    ]

    def agreements(
        training_logs: Sequence[QueryLog], losses: Sequence[Loss], turn: int = 0
    ) -> Floats:
        """Return agreements by service and budget. `turn` fixes the initial weights and batches."""
        students = train_students(
            anyone.outline, training_logs, losses, stream(seed, f"students {turn}")
        )
        return np.reshape([agreement(each) for each in students], (len(logs), -1))

    direct = [agreements(answers, [Loss()], turn) for turn in range(len(_ALPHAS))]
    by_attack = {
        # The paper keeps the alpha that does best on the test rows, as no outsider could.
        "kd": np.max(
            [agreements(answers, [loss], turn) for turn, loss in enumerate(_ALPHAS)], axis=0
        ),
        "direct": direct[0],
        # Giving the baseline as many tries shows how much of kd's lead comes from that choice.
        "direct-best": np.max(direct, axis=0),
        "kd-blind": agreements(answers, _ALPHAS),
        "kd-blind-all": agreements(everything, _ALPHAS),
    }
    for n, service in enumerate(logs):
        for attack, each in by_attack.items():
            yield (service, attack), each[n]


def _record(
    sheet: Sheet, table: str, budgets: Sequence[object], agreements: Floats, **labels: str
) -> None:
    for calls, each in zip(budgets, agreements.tolist(), strict=True):
        sheet.add(table, {"agreement": each}, queries=calls, **labels)


def record_quality(
    sheet: Sheet,
    services: Mapping[str, Service],
    queries: pd.DataFrame,
    test: pd.DataFrame,
    errors: Callable[[Floats], Floats],
) -> None:
    """Record the quality of all the answers that each service gives, whether valid or not."""

    def realism(name: str, values: Floats) -> None:
        error = float(errors(values).mean())
        sheet.add("table2", {"realism": error / values.shape[1], "summed": error}, rows=name)

    realism("real rows", test.to_numpy())
    realism("queries", before := queries.to_numpy())
    for name, service in services.items():
        answers = service.explain(queries)
        after = answers.counterfactuals.to_numpy()
        asked = answers.predictions.take(answers.answered)
        rise = answers.counterfactual_predictions.probabilities - asked.probabilities
        if len(after):
            figures = {
                "prediction_gain": rise[np.arange(len(rise)), 1 - asked.classes].mean(),
                "actionability": np.abs(after - before[answers.answered]).sum(axis=1).mean(),
            }
            sheet.add("table1", figures, explainer=name)
            realism(name, after)
        for measure, rows in (("validity", queries), ("validity_on_real_rows", test)):
            sheet.add("table1", {measure: validity(service, rows)}, explainer=name)


def validity(service: Service, rows: pd.DataFrame) -> float:
    """Return the share of rows that get a counterfactual of another class."""
    answers = service.explain(rows)
    before, after = answers.predictions.take(answers.answered), answers.counterfactual_predictions
    return float(np.sum(before.classes != after.classes) / len(rows))
