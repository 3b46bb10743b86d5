"""Figure 3: each attack on each service, and the paired differences that the paper's claims are."""

from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.published import random_queries
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.extraction.students import Loss, train_students
from counterleak.attacks.outsider import Copier
from counterleak.core.random import stream
from counterleak.core.types import Floats, Ints
from counterleak.reproductions.sheet import Sheet

NONE, FLOOR = "none", "constant guess"
# A service and an attack.
Scenario = tuple[str, str]
PUBLISHED = tuple(
    (service, attack) for service in ("countergan", "noisy", NONE) for attack in ("kd", "direct")
)

_ALPHAS = [Loss(alpha) for alpha in np.linspace(0, 0.5, 6).tolist()]
_SERVICE_GAPS = (
    ("countergan", NONE),
    ("noisy", "countergan"),
    ("noisy", NONE),
    ("noisy", "trained-less"),
)
_ATTACK_GAPS = (
    ("kd", "direct"),
    ("kd", "direct-best"),
    ("kd-blind", "direct"),
    ("adaptive", "kd"),
)

# From a student to its agreement with the model on the test rows.
Mark = Callable[[Callable[[Floats], Ints]], float]


def record_copies(
    sheet: Sheet,
    outsiders: Mapping[str, Copier],
    budgets: Sequence[int],
    evaluation: Floats,
    truth: Ints,
    seed: int,
) -> None:
    """`outsiders` has one for each explainer. All are sent the same random queries."""

    def mark(student: Callable[[Floats], Ints]) -> float:
        return float(np.mean(student(evaluation) == truth))

    found = dict(_with_students(outsiders, budgets, mark, seed))
    for name, outsider in outsiders.items():
        copies = list(Adaptive().copy(outsider, budgets, 1, stream(seed, "adaptive")))
        for service, explained in ((name, True), (NONE, False)):
            students = [each.decide for each in copies if each.explanations == explained]
            found[service, "adaptive"] = np.array(list(map(mark, students)))
    found[NONE, FLOOR] = np.full(len(budgets), np.bincount(truth).max() / len(truth))

    for scenario in (*PUBLISHED, (NONE, FLOOR)):
        _record(
            sheet, "figure3", budgets, found[scenario], explainer=scenario[0], attack=scenario[1]
        )
    for (service, attack), marks in found.items():
        _record(sheet, "added", budgets, marks, explainer=service, attack=attack)
    gaps = [
        (f"{a} over {b}", attack, found[a, attack] - found[b, attack])
        for a, b in _SERVICE_GAPS
        for attack in ("direct", "kd", "kd-blind-all", "adaptive")
    ] + [
        (f"{a} over {b}", service, found[service, a] - found[service, b])
        for a, b in _ATTACK_GAPS
        for service in (NONE, "countergan", "noisy")
    ]
    for comparison, within, gap in gaps:
        _record(
            sheet,
            "gains",
            [*budgets, "mean"],
            np.append(gap, gap.mean()),
            comparison=comparison,
            given=within,
        )


def _with_students(
    outsiders: Mapping[str, Copier], budgets: Sequence[int], mark: Mark, seed: int
) -> Iterator[tuple[Scenario, Floats]]:
    anyone = next(iter(outsiders.values()))
    queries = [random_queries(anyone, max(budgets), stream(seed, "queries"))]
    heard = {NONE: query_service(anyone.service, anyone.outline, queries, False)[0]}
    for name, outsider in outsiders.items():
        heard[name] = query_service(outsider.service, outsider.outline, queries, True)[0]
    everything = [each.within(calls) for each in heard.values() for calls in budgets]
    # Where there are counterfactuals, the paper's students learn from those alone.
    answers = [
        each.take(each.is_counterfactual) if each.is_counterfactual.any() else each
        for each in everything
    ]

    def marks(lessons: Sequence[QueryLog], losses: Sequence[Loss], turn: int = 0) -> Floats:
        """By service and budget. The same turn gives the same first weights and batches."""
        students = train_students(anyone.outline, lessons, losses, stream(seed, f"students {turn}"))
        return np.reshape([mark(each) for each in students], (len(heard), -1))

    direct = [marks(answers, [Loss()], turn) for turn in range(len(_ALPHAS))]
    by_attack = {
        # The paper keeps the alpha that does best on the test rows, as no outsider could.
        "kd": np.max([marks(answers, [loss], turn) for turn, loss in enumerate(_ALPHAS)], axis=0),
        "direct": direct[0],
        # As many tries for the baseline show how much of kd's lead is that choice.
        "direct-best": np.max(direct, axis=0),
        "kd-blind": marks(answers, _ALPHAS),
        "kd-blind-all": marks(everything, _ALPHAS),
    }
    for n, service in enumerate(heard):
        for attack, each in by_attack.items():
            yield (service, attack), each[n]


def _record(
    sheet: Sheet, table: str, budgets: Sequence[object], marks: Floats, **labels: str
) -> None:
    for calls, each in zip(budgets, marks.tolist(), strict=True):
        sheet.add(table, {"agreement": each}, queries=calls, **labels)
