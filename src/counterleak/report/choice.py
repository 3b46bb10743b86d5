"""Which of several audited candidates to ship."""

from collections.abc import Sequence
from dataclasses import replace

from counterleak.auditor.results import Findings
from counterleak.config import Limits
from counterleak.report import wording
from counterleak.report.comparison import Candidate, Comparison

# Unless the config sets its own. An explainer that seldom answers leaks little, and helps no one.
MIN_VALIDITY = 0.9
# Candidates whose validity is within this of the best one's count as equally valid.
_VALIDITY_MARGIN = 0.02
# A larger epsilon is too weak to be preferred for its guarantee.
MAX_MEANINGFUL_EPSILON = 10


def judge(candidates: Sequence[Candidate], limits: Limits) -> Comparison:
    """Of those with no objection: the most valid, then any with a guarantee, then the nearest."""
    judged = tuple(
        each
        if each.report is None
        else replace(each, objection=_objection(each.report.findings, limits))
        for each in candidates
    )
    eligible = {each: each.report.findings for each in judged if each.report and not each.objection}
    best = max((found.explanations.validity or 0 for found in eligible.values()), default=0)

    def rank(candidate: Candidate) -> tuple[bool, bool, float]:
        quality, privacy = eligible[candidate].explanations, eligible[candidate].privacy
        unproven = privacy is None or privacy.epsilon > MAX_MEANINGFUL_EPSILON
        return (quality.validity or 0) < best - _VALIDITY_MARGIN, unproven, quality.distance or 0

    return Comparison(judged, min(eligible, key=rank, default=None))


def _objection(findings: Findings, limits: Limits) -> str | None:
    membership, validity = findings.membership, findings.explanations.validity
    assert membership is not None
    if membership.source in ("explanations", "both"):
        return "Its explanations leak."
    if membership.verdict == "inconclusive" or not membership.explanations_tested:
        return "It could not be tested well enough."
    if limits.min_validity is None and (validity or 0) < MIN_VALIDITY:
        return f"It explains only {wording.percent(validity or 0)} of the queries."
    for check in findings.limits:
        if check.outcome != "met":
            return f"The limit “{wording.limit_name(check)}” is {check.outcome}."
    return None
