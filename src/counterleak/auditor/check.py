"""What a check is, what it is given, and how its figures are compared with limits."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import pandas as pd

from counterleak.auditor.options import Options
from counterleak.auditor.release import Release
from counterleak.auditor.results import LimitCheck, Outcome
from counterleak.auditor.splits import HoldoutSplit
from counterleak.auditor.target import AuditTarget
from counterleak.config import Limits
from counterleak.core.service import Service
from counterleak.core.types import Progress
from counterleak.stats.intervals import Estimate


@dataclass(eq=False, repr=False)
class Audit:
    """One audit in progress, as every check sees it."""

    audited: AuditTarget
    holdout: HoldoutSplit
    # What an outsider can call. None for a release that came without its model.
    service: Service | None
    # The given release, or the answers to `holdout.queries`.
    release: Release
    options: Options
    progress: Progress
    # Set by the membership check on request. It is no finding, since it points at single rows.
    exposed_rows: pd.DataFrame | None = None


class Check(Protocol):
    """One question that an audit answers. A subclass inherits the methods that it does not need."""

    # What `checks=` calls it, and the key of its result in report.json.
    name: ClassVar[str]
    # A frozen dataclass of aggregates.
    result_type: ClassVar[type]
    # Whether it needs an explainer to call, so that it cannot be run on a release.
    needs_calls: ClassVar[bool] = True

    def run(self, audit: Audit) -> Any:
        """Return the result."""

    def most_calls(self, audited: AuditTarget, holdout: HoldoutSplit, options: Options) -> int:
        """Return the most rows that `run` sends to the service, to tell its owner."""

    def is_limited(self, limits: Limits) -> bool:
        """Return whether the config sets a limit on this check, which then cannot be left out."""
        return False

    def compare(self, result: Any, limits: Limits) -> Iterable[LimitCheck]:
        """Return each of those limits beside its figure."""
        return ()

    def outcome(self, result: Any, limits: Limits) -> Outcome:
        """Return what the result means for the exit status, apart from those limits."""
        return "met"

    def cut_short(self, result: Any, reason: str) -> Any:
        """Return what may still be reported of a result if the service failed later, or None."""
        return None


def at_most(limit: float, measured: Estimate) -> Outcome:
    """Return on which side of an upper limit a whole interval lies."""
    if measured.high <= limit:
        return "met"
    return "exceeded" if measured.low > limit else "undecided"
