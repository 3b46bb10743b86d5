"""Lay out the charts of a comparison: what each candidate gives away, against what it costs."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from counterleak.auditor.results import Findings
from counterleak.report.charts import BOTTOM, LEFT, RIGHT, TOP, Chart, Line, path, scale
from counterleak.report.sections.extraction import surrogate_at_quoted_calls
from counterleak.stats.intervals import Estimate


@dataclass(frozen=True)
class Dot:
    # The candidate's number in the table.
    number: int
    x: float
    y: float
    low: float
    high: float


def leakage(findings: Findings) -> Estimate | None:
    """Return the AUC that explanations add to the model's own, counted from 0.5."""
    membership = findings.membership
    if membership is None:
        return None
    if (added := membership.explanations_add) is None:
        return membership.headline.auc
    return Estimate(0.5 + added.value, 0.5 + added.low, 0.5 + added.high)


def leakage_chart(audited: Sequence[tuple[int, Findings]]) -> tuple[Chart, list[Dot]] | None:
    return _scatter(audited, leakage, "0.5 + the AUC that explanations add")


def surrogate_chart(audited: Sequence[tuple[int, Findings]]) -> tuple[Chart, list[Dot]] | None:
    return _scatter(audited, surrogate_at_quoted_calls, "Balanced agreement at 100 calls")


def _scatter(
    audited: Sequence[tuple[int, Findings]],
    measure: Callable[[Findings], Estimate | None],
    title: str,
) -> tuple[Chart, list[Dot]] | None:
    points = [
        (number, found.explanations.distance, figure)
        for number, found in audited
        if found.explanations.distance and (figure := measure(found))
    ]
    if not points:
        return None
    furthest = 1.1 * max(distance for _, distance, _ in points)
    step = 10 ** math.floor(math.log10(furthest / 2))
    step *= next(each for each in (1, 2, 5, 10) if furthest / (each * step) < 6)
    lowest = min(4, *(math.floor(10 * figure.low) for _, _, figure in points))
    x, y = (
        scale(0, furthest, LEFT, RIGHT, log=False),
        scale(lowest / 10, 1.02, BOTTOM, TOP, log=False),
    )
    chart = Chart(
        f"{title}, against the explanations' distance",
        "Distance that people must move",
        title,
        [(x(n * step), f"{n * step:.3g}") for n in range(int(furthest / step) + 1)],
        [(y(tenth / 10), f"{tenth / 10:g}") for tenth in range(lowest, 11)],
        [Line("nothing given away", "floor", path(x, y, [(0, 0.5), (furthest, 0.5)]))],
    )
    return chart, [
        Dot(n, x(at), y(each.value), y(each.low), y(min(each.high, 1))) for n, at, each in points
    ]
