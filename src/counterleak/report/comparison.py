"""The result of `compare`: several audited candidates, and the choice among them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from counterleak.auditor.results import Findings
from counterleak.config import Limits
from counterleak.report import FORMAT, Document, Report, page, wording
from counterleak.report.overview import limit_name

# Unless the config sets its own. An explainer that seldom answers leaks little, and helps no one.
MIN_VALIDITY = 0.9
# Candidates whose validity is within this of the best one's count as equally valid.
_VALIDITY_MARGIN = 0.02
# A larger epsilon is too weak to be preferred for its guarantee.
MAX_MEANINGFUL_EPSILON = 10


@dataclass(frozen=True, eq=False)
class Candidate:
    """One explainer of a comparison, with or without policies.

    Attributes
    ----------
    explainer : str
        Its spec, or the path of a saved explainer.
    policies : tuple of str
        The specs of the policies that it was audited under.
    report : Report or None
        Its audit, or None if it could not be fitted.
    objection : str or None
        Why it cannot be recommended.
    """

    explainer: str
    policies: tuple[str, ...]
    report: Report | None = None
    objection: str | None = None

    @property
    def name(self) -> str:
        """The explainer and its policies, joined by plus signs."""
        return " + ".join([self.explainer, *self.policies])

    @property
    def option(self) -> str:
        """The command-line options that choose it. `fit` takes the first two words."""
        policies = [word for spec in self.policies for word in ("--policy", spec)]
        return shlex.join(["--explainer", self.explainer, *policies])


@dataclass(frozen=True, repr=False)
class Comparison(Document):
    """Several explainers, audited on the same model and targets. `compare` returns it.

    Attributes
    ----------
    candidates : tuple of Candidate
        Each explainer with its report.
    recommended : Candidate or None
        The one to ship, if any is acceptable.
    """

    candidates: tuple[Candidate, ...]
    recommended: Candidate | None

    @property
    def exit_status(self) -> int:
        """What `counterleak compare` exits with: 0 if one is recommended, and else 3."""
        return 3 if self.recommended is None else 0

    @property
    def model_leaks(self) -> bool:
        """Whether predictions alone give members away, in most of the audits."""
        found = [
            each.report.findings.membership
            for each in self.candidates
            if each.report and not each.policies
        ]
        blamed = [each for each in found if each and each.source in ("model", "both")]
        return 2 * len(blamed) > len(found)

    @property
    def title(self) -> str:
        """The recommendation in a few words."""
        if self.recommended is None:
            return "None of these can be recommended"
        return f"Use {self.recommended.name}"

    @property
    def conclusions(self) -> list[str]:
        """What to do next, in sentences."""
        best, said = self.recommended, []
        if best is None or best.report is None:
            said.append(
                "Each one leaks, could not be tested, explains too few people or misses a limit."
            )
        elif best.report.findings.privacy is None:
            said.append(f"No attack succeeded on it, which is no guarantee. Use: {best.option}")
        else:
            said.append(
                "Its explanations have a privacy guarantee. Save it once with counterleak fit, and "
                f"audit and ship that file. Use: {best.option}"
            )
        if self.model_leaks:
            said.append(
                "The model's predictions give members away by themselves. Retrain it so that it "
                "overfits less: no explainer repairs that."
            )
        return said

    def to_dict(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "recommended": self.recommended and self.recommended.name,
            "option": self.recommended and self.recommended.option,
            "model_leaks": self.model_leaks,
            "candidates": [
                {"name": each.name, "option": each.option, "objection": each.objection}
                | each.report.to_dict()
                for each in self.candidates
                if each.report is not None
            ],
            "not_run": [
                {"name": each.name, "reason": each.objection}
                for each in self.candidates
                if each.report is None
            ],
        }

    def to_html(self) -> str:
        return page.render("comparison.html", comparison=self)

    def __repr__(self) -> str:
        return f"<Comparison: {self.title}>"


def judge(candidates: Sequence[Candidate], limits: Limits) -> Comparison:
    """Recommend the most valid acceptable one, then one with a guarantee, then the nearest."""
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
            return f"The limit “{limit_name(check)}” is {check.outcome}."
    return None
