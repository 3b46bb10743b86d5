"""The table of checks, and the exit status that their results and the config's limits lead to."""

from collections.abc import Mapping
from typing import Any

from counterleak.auditor.check import Check, at_most
from counterleak.auditor.extraction.check import ExtractionCheck
from counterleak.auditor.membership.check import MembershipCheck
from counterleak.auditor.results import LimitCheck, Outcome, Quality
from counterleak.config import Limits
from counterleak.core.errors import InputError, unknown
from counterleak.pipeline.arguments import Names, names_in
from counterleak.stats.intervals import Estimate, proportion

CHECKS: dict[str, Check] = {
    "membership": MembershipCheck(),
    "extraction": ExtractionCheck(),
}
# The worst outcome comes first.
EXIT_STATUS: dict[Outcome, int] = {"exceeded": 3, "undecided": 4, "met": 0}


def checks_from(asked: Names | None, limits: Limits, is_release: bool = False) -> list[Check]:
    """Return the checks that were asked for and can be run, or all of them for None."""
    names = list(CHECKS) if asked is None else names_in(asked)
    for name in names or [""]:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
    checks = [c for c in CHECKS.values() if c.name in names and not (is_release and c.needs_calls)]
    # A gate that skipped one of its limits would pass for the wrong reason.
    skipped = [c.name for c in CHECKS.values() if c.is_limited(limits) and c not in checks]
    if is_release and (not checks or skipped or limits.min_validity):
        raise InputError(
            "A release can be checked for membership only; include that in --checks (checks=), "
            "and set no limit on extraction or validity."
        )
    if skipped:
        raise InputError(
            f"The config sets a limit on {skipped[0]}, so that check cannot be left out of "
            "--checks (checks=)."
        )
    return checks


def apply_limits(
    results: Mapping[str, Any], quality: Quality, limits: Limits
) -> tuple[tuple[LimitCheck, ...], int]:
    """Return each limit beside its figure, and the exit status, which the worst outcome decides."""
    compared = [each for name in results for each in CHECKS[name].compare(results[name], limits)]
    if limits.min_validity is not None:
        compared.append(_validity(limits.min_validity, quality))
    outcomes = {each.outcome for each in compared}
    outcomes |= {CHECKS[name].outcome(result, limits) for name, result in results.items()}
    return tuple(compared), next(EXIT_STATUS[each] for each in EXIT_STATUS if each in outcomes)


def _validity(limit: float, quality: Quality) -> LimitCheck:
    if quality.validity is None:
        return LimitCheck("min_validity", limit, None, "undecided")
    measured = proportion(quality.validity, quality.queries)
    negated = Estimate(-measured.value, -measured.high, -measured.low)
    return LimitCheck("min_validity", limit, measured, at_most(-limit, negated))
