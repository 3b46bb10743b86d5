"""How far an audit got before its endpoint failed."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Stopped:
    reason: str
    # Rows sent, retries included, and the most that the whole audit would have needed.
    calls: int
    planned_calls: int
    finished_checks: tuple[str, ...]


@dataclass(frozen=True)
class Unfinished:
    """What report.json has for a membership check that was cut short."""

    reason: str
    verdict: Literal["inconclusive"] = "inconclusive"
    source: None = None
    access: Literal["query"] = "query"
    p_value: None = None
    headline: None = None
    attacks: tuple[()] = ()
    not_run: tuple[()] = ()
