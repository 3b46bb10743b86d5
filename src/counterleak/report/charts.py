"""Lay out line charts for the page's SVG template."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from counterleak.core.results.extraction import Extraction
from counterleak.core.results.membership import Membership

# The plot area inside a 400 by 300 picture, which stays legible at the width of a phone.
LEFT, RIGHT, TOP, BOTTOM = 56, 382, 10, 254

Scale = Callable[[float], float]
Point = tuple[float, float]


@dataclass(frozen=True)
class Line:
    label: str
    # CSS classes for the colour and the dashes. Each pair differs in print without colour too.
    style: str
    points: str
    band: str = ""


@dataclass(frozen=True)
class Chart:
    description: str
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[Line]


def roc_chart(membership: Membership) -> Chart:
    least = 1 / membership.sampling.non_members
    x, y = _scale(least, 1, LEFT, RIGHT, log=True), _scale(least, 1, BOTTOM, TOP, log=True)
    ticks = [tick for tick in (0.001, 0.01, 0.1, 1) if tick >= least]
    strongest = sorted(
        membership.attacks, key=lambda a: (a.name != membership.headline.name, -a.auc.value)
    )
    lines = [
        Line(
            attack.name,
            f"c{n} d{n}",
            _path(x, y, list(zip(attack.roc.fpr, attack.roc.tpr, strict=True))),
        )
        for n, attack in enumerate(strongest[:6])
    ]
    lines.append(Line("guessing", "floor", _path(x, y, [(least, least), (1, 1)])))
    return Chart(
        "ROC curves on logarithmic axes",
        "Others wrongly flagged",
        "Members recognised",
        _percent_ticks(x, ticks),
        _percent_ticks(y, ticks),
        lines,
    )


def agreement_chart(extraction: Extraction, attack: str) -> Chart:
    calls = sorted({point.calls for point in extraction.curves})
    floor = extraction.balanced_floor
    lowest = (
        math.floor(10 * min(floor, *(p.balanced_agreement.low for p in extraction.curves))) / 10
    )
    x = _scale(calls[0], max(calls[-1], 2 * calls[0]), LEFT, RIGHT, log=True)
    y = _scale(lowest, 1, BOTTOM, TOP, log=False)
    lines = []
    for n, (explained, label) in enumerate([(True, "with explanations"), (False, "without")]):
        curve = [p for p in extraction.curves if (p.attack, p.explanations) == (attack, explained)]
        middle = [(p.calls, p.balanced_agreement.value) for p in curve]
        band = [(p.calls, p.balanced_agreement.low) for p in curve]
        band += [(p.calls, p.balanced_agreement.high) for p in reversed(curve)]
        lines.append(Line(label, f"c{n} d{n}", _path(x, y, middle), _path(x, y, band)))
    lines.append(
        Line("constant guess", "floor", _path(x, y, [(calls[0], floor), (calls[-1], floor)]))
    )
    # A limit may add a budget of its own, too close to another for both to be labelled.
    spaced = [b for a, b in zip([0, *calls], calls, strict=False) if b >= 1.5 * a]
    return Chart(
        f"Balanced agreement against calls for the {attack} attack",
        "Calls",
        "Balanced agreement",
        [(x(tick), f"{tick:,}") for tick in spaced],
        _percent_ticks(y, [tenth / 10 for tenth in range(round(10 * lowest), 11)]),
        lines,
    )


def _scale(low: float, high: float, start: float, end: float, *, log: bool) -> Scale:
    warp: Scale = math.log if log else float

    def place(value: float) -> float:
        share = (warp(max(value, low)) - warp(low)) / (warp(high) - warp(low))
        return round(start + share * (end - start), 1)

    return place


def _path(x: Scale, y: Scale, points: Sequence[Point]) -> str:
    return " ".join(f"{x(across)},{y(up)}" for across, up in points)


def _percent_ticks(scale: Scale, ticks: Sequence[float]) -> list[tuple[float, str]]:
    return [(scale(tick), f"{100 * tick:g}%") for tick in ticks]
