"""The published extraction attacks, which send random queries and train a small network.

`direct` and `kd` come from sections 5.1 and 6 of the extraction paper. `clamp` and `dual_cf` differ
from `direct` only in how they use counterfactuals.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from counterleak.attacks.extraction.attack import Attack, Surrogate
from counterleak.attacks.extraction.query_log import QueryLog, query_service
from counterleak.attacks.extraction.students import Loss, train_students
from counterleak.attacks.outsider import ExtractionOutsider
from counterleak.core.types import Floats

# Random numbers lie within this many standard deviations of their column's centre.
_REACH = 3


def random_queries(outsider: ExtractionOutsider, count: int, rng: np.random.Generator) -> Floats:
    """Return the outsider's real rows, followed by rows drawn uniformly in each column."""
    outline = outsider.outline
    values = outline.centre + outline.spread * rng.uniform(
        -_REACH, _REACH, (count, len(outline.centre))
    )
    values[:, outline.schema.integer] = values[:, outline.schema.integer].round()
    for j, levels in outline.levels.items():
        values[:, j] = rng.integers(len(levels), size=count) if len(levels) else np.nan
    return np.vstack([rng.permutation(outsider.rows), values])[:count]


@dataclass(frozen=True)
class Direct(Attack):
    """Train on the predicted classes of `all` rows seen, or of the `counterfactuals` only."""

    name = "direct"

    examples: Literal["all", "counterfactuals"] = "all"

    def copy(
        self,
        outsider: ExtractionOutsider,
        budgets: Sequence[int],
        repeats: int,
        rng: np.random.Generator,
    ) -> Iterator[Surrogate]:
        queries = [random_queries(outsider, max(budgets), rng) for _ in range(repeats)]
        plain = query_service(outsider.service, outsider.outline, queries, explanations=False)
        explained = self._explained(outsider, queries)
        if self.examples == "counterfactuals":
            explained = [each.take(each.is_counterfactual) for each in explained]
        runs = [
            (explanations, calls, paid)
            for explanations, logs in ((False, plain), (True, explained))
            for calls in budgets
            for query_log in logs
            if len(paid := query_log.within(calls))
        ]
        students = train_students(
            outsider.outline, [paid for _, _, paid in runs], self._losses, rng
        )
        for (explanations, calls, _), student in zip(runs, students, strict=True):
            yield Surrogate(self.spec, explanations, calls, student)

    @property
    def _losses(self) -> list[Loss]:
        return [Loss()]

    def _explained(self, outsider: ExtractionOutsider, queries: list[Floats]) -> list[QueryLog]:
        return query_service(outsider.service, outsider.outline, queries, explanations=True)


@dataclass(frozen=True)
class Kd(Direct):
    """Also distil the probabilities, with the best of `alphas` loss weights from 0 to 0.5."""

    name = "kd"

    alphas: Annotated[int, Field(ge=1, le=11)] = 3
    temperature: Annotated[float, Field(ge=0.1, le=100)] = 1.0
    divergence: Literal["js", "kl"] = "js"

    @property
    def _losses(self) -> list[Loss]:
        alphas = np.linspace(0, 0.5, self.alphas).tolist()
        return [Loss(alpha, self.temperature, self.divergence == "js") for alpha in alphas]


@dataclass(frozen=True)
class Clamp(Direct):
    """Treat each counterfactual as a point on the boundary (Dissanayake and Dutta, 2024)."""

    name = "clamp"

    @property
    def _losses(self) -> list[Loss]:
        return [Loss(clamps=True)]


@dataclass(frozen=True)
class DualCf(Direct):
    """Spend every second call on the counterfactual just received (Wang, Qian and Miao, 2022).

    The counterfactual of a counterfactual lies close by, on the other side of the boundary.
    """

    name = "dual_cf"

    def _explained(self, outsider: ExtractionOutsider, queries: list[Floats]) -> list[QueryLog]:
        if outsider.outline.schema.favourable is not None:
            # A counterfactual has the favourable class, so it would get no answer.
            return super()._explained(outsider, queries)
        firsts = super()._explained(outsider, [each[: len(each) // 2] for each in queries])
        found = [first.take(first.is_counterfactual).first_per_call() for first in firsts]
        seconds = super()._explained(outsider, [each.values for each in found])
        logs = []
        for first, asked, second in zip(firsts, found, seconds, strict=True):
            even = replace(first, call=2 * first.call)
            odd = replace(second, call=2 * asked.call[second.call] + 1)
            logs.append(QueryLog.joined([even, odd.take(odd.is_counterfactual)]))
        return logs
