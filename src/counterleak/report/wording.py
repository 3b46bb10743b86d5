"""Numbers and advice as the reports print them."""

from typing import NamedTuple

from counterleak.stats.intervals import Estimate


class Advice(NamedTuple):
    """One step to take, and the reason for it."""

    action: str
    detail: str


def percent(share: float | None) -> str:
    """Write a share as a percentage, never rounding to 0% or 100% what is neither."""
    if share is None:
        return "–"
    if 0 < share < 0.001 or 0.999 < share < 1:
        return "<0.1%" if share < 0.5 else ">99.9%"
    near_an_end = 0 < min(share, 1 - share) < 0.095 and share != round(share, 2)
    return f"{share:.1%}" if near_an_end else f"{share:.0%}"


def interval(estimate: Estimate) -> str:
    return f"{estimate.low:.2f}–{estimate.high:.2f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")
