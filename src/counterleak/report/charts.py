"""Lay out line charts for the page's SVG template."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from counterleak.auditor.extraction.results import Extraction
from counterleak.auditor.membership.results import Membership
from counterleak.config import Knowledge
from counterleak.report.sections.membership import main_attacks
from counterleak.stats.intervals import Estimate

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
    x, y = scale(least, 1, LEFT, RIGHT, log=True), scale(least, 1, BOTTOM, TOP, log=True)
    ticks = [tick for tick in (0.001, 0.01, 0.1, 1) if tick >= least]
    lines = [
        Line(
            attack.name,
            f"c{n} d{n}",
            path(x, y, list(zip(attack.roc.fpr, attack.roc.tpr, strict=True))),
        )
        for n, attack in enumerate(main_attacks(membership))
    ]
    lines.append(Line("guessing", "floor", path(x, y, [(least, least), (1, 1)])))
    return Chart(
        "ROC curves on logarithmic axes",
        "Others wrongly flagged",
        "Members recognised",
        percent_ticks(x, ticks),
        percent_ticks(y, ticks),
        lines,
    )


def pr_chart(membership: Membership) -> Chart:
    x, y = scale(0, 1, LEFT, RIGHT, log=False), scale(0.4, 1, BOTTOM, TOP, log=False)
    lines = []
    for n, attack in enumerate(main_attacks(membership)):
        points = [
            each for each in zip(attack.pr.recall, attack.pr.precision, strict=True) if each[0]
        ]
        lines.append(Line(attack.name, f"c{n} d{n}", path(x, y, points)))
    lines.append(Line("guessing", "floor", path(x, y, [(0, 0.5), (1, 0.5)])))
    return Chart(
        "Precision against recall",
        "Members recognised",
        "Flagged people who are members",
        percent_ticks(x, [0, 0.25, 0.5, 0.75, 1]),
        percent_ticks(y, [0.4, 0.6, 0.8, 1]),
        lines,
    )


def growth_chart(membership: Membership) -> Chart:
    sizes, aucs = [p.released for p in membership.growth], [p.auc for p in membership.growth]
    highest = math.ceil(10 * max(0.6, *(auc.high for auc in aucs))) / 10
    x = scale(sizes[0], sizes[-1], LEFT, RIGHT, log=True)
    y = scale(0.4, highest, BOTTOM, TOP, log=False)
    return Chart(
        "AUC against the number of explanations released",
        "Explanations released",
        "AUC",
        [(x(tick), f"{tick:,}") for tick in sizes],
        [(y(tenth / 10), f"{tenth / 10:g}") for tenth in range(4, round(10 * highest) + 1)],
        [
            banded("best quick attack, with its 95% band", "c0 d0", x, y, sizes, aucs),
            Line("guessing", "floor", path(x, y, [(sizes[0], 0.5), (sizes[-1], 0.5)])),
        ],
    )


def agreement_chart(extraction: Extraction, attack: str, outsider: Knowledge) -> Chart:
    calls = sorted({point.calls for point in extraction.curves})
    floor = extraction.balanced_floor
    lowest = (
        math.floor(10 * min(floor, *(p.balanced_agreement.low for p in extraction.curves))) / 10
    )
    x = scale(calls[0], max(calls[-1], 2 * calls[0]), LEFT, RIGHT, log=True)
    y = scale(lowest, 1, BOTTOM, TOP, log=False)
    lines = []
    for n, (explained, label) in enumerate([(True, "with explanations"), (False, "without")]):
        curve = [
            p
            for p in extraction.curves
            if (p.attack, p.outsider, p.explanations) == (attack, outsider, explained)
        ]
        figures = [p.balanced_agreement for p in curve]
        lines.append(banded(label, f"c{n} d{n}", x, y, [p.calls for p in curve], figures))
    lines.append(
        Line("constant guess", "floor", path(x, y, [(calls[0], floor), (calls[-1], floor)]))
    )
    # A limit may add a budget of its own, too close to another for both to be labelled.
    spaced = [b for a, b in zip([0, *calls], calls, strict=False) if b >= 1.5 * a]
    return Chart(
        f"Balanced agreement against calls for the {attack} attack",
        "Calls",
        "Balanced agreement",
        [(x(tick), f"{tick:,}") for tick in spaced],
        percent_ticks(y, [tenth / 10 for tenth in range(round(10 * lowest), 11)]),
        lines,
    )


def banded(
    label: str, style: str, x: Scale, y: Scale, across: Sequence[float], figures: Sequence[Estimate]
) -> Line:
    points = list(zip(across, figures, strict=True))
    band = [(at, each.low) for at, each in points] + [(at, each.high) for at, each in points[::-1]]
    return Line(
        label, style, path(x, y, [(at, each.value) for at, each in points]), path(x, y, band)
    )


def scale(low: float, high: float, start: float, end: float, *, log: bool) -> Scale:
    warp: Scale = math.log if log else float

    def place(value: float) -> float:
        share = (warp(max(value, low)) - warp(low)) / (warp(high) - warp(low))
        return round(start + share * (end - start), 1)

    return place


def path(x: Scale, y: Scale, points: Sequence[Point]) -> str:
    return " ".join(f"{x(across)},{y(up)}" for across, up in points)


def percent_ticks(place: Scale, ticks: Sequence[float]) -> list[tuple[float, str]]:
    return [(place(tick), f"{100 * tick:g}%") for tick in ticks]
