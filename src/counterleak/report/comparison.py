"""The result of `compare`: several audited candidates, and the choice among them."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from counterleak.auditor.results import Findings
from counterleak.config import Limits
from counterleak.report import FORMAT, Document, Report, page, wording
from counterleak.report.overview import limit_name
from counterleak.report.sections import section_for

# An explainer that seldom answers leaks little, and helps no one. Under honest constraints some
# people have no answer at all, so this is a share of the best candidate's validity.
MIN_RELATIVE_VALIDITY = 0.9
# Candidates whose validity, or survival, is within this of the best one's count as equal in it.
_MARGIN = 0.05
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
    remedy : str or None
        What would let it pass.
    """

    explainer: str
    policies: tuple[str, ...]
    report: Report | None = None
    objection: str | None = None
    remedy: str | None = None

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
                {
                    "name": each.name,
                    "option": each.option,
                    "objection": each.objection,
                    "remedy": each.remedy,
                }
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
    """Recommend an acceptable candidate.

    It is one that answers the most people, then one with a guarantee, then one whose answers last,
    and only then the one with the shortest answers.
    """
    audited = [each.report.findings.explanations for each in candidates if each.report]
    most_valid = max((each.validity or 0 for each in audited), default=0)
    judged = tuple(_judged(each, limits, most_valid) for each in candidates)
    left = {each: each.report.findings for each in judged if each.report and not each.objection}
    merits: list[Callable[[Findings], float]] = [
        lambda found: found.explanations.validity or 0,
        lambda found: found.privacy is not None and found.privacy.epsilon <= MAX_MEANINGFUL_EPSILON,
        lambda found: found.explanations.survival.value if found.explanations.survival else 0,
    ]
    for merit in merits:
        best = max(map(merit, left.values()), default=0)
        left = {each: found for each, found in left.items() if merit(found) >= best - _MARGIN}
    shortest = min(left, key=lambda each: left[each].explanations.distance or 0, default=None)
    return Comparison(judged, shortest)


def _judged(candidate: Candidate, limits: Limits, most_valid: float) -> Candidate:
    """Return the candidate with any objection to it, and what would remove that."""
    if candidate.report is None:
        return candidate
    findings = candidate.report.findings
    membership, validity = findings.membership, findings.explanations.validity or 0
    assert membership is not None
    missed = [check for check in findings.limits if check.outcome != "met"]
    if membership.source in ("explanations", "both"):
        objection = "Its explanations leak."
        remedy = "no setting mends a method that reads the training rows; use a private one."
        if findings.privacy is not None:
            remedy = "lower its epsilon, or retrain the model so that it overfits less."
    elif membership.verdict == "inconclusive" or not membership.explanations_tested:
        objection = "It could not be tested well enough."
        steps = list(section_for("membership").advice(membership, findings))
        action = steps[0].action
        remedy = f"{action[0].lower()}{action[1:]} {membership.reason}"
    elif limits.min_validity is None and (
        not validity or validity < MIN_RELATIVE_VALIDITY * most_valid
    ):
        objection = f"It explains only {wording.percent(validity)} of the queries."
        remedy = (
            f"explain {wording.percent(MIN_RELATIVE_VALIDITY * most_valid)}, since another "
            f"explains {wording.percent(most_valid)}; or set min_validity under [limits]."
            if most_valid
            else "loosen the constraints, or check the decision rule."
        )
    elif missed:
        objection = f"The limit “{limit_name(missed[0])}” is {missed[0].outcome}."
        remedy = "audit more holdout rows, so that the figure is measured well enough."
        if (measured := missed[0].measured) is not None:
            remedy = f"set a limit outside the measured {wording.interval(measured)}"
            remedy += ", or audit more rows." if missed[0].outcome == "undecided" else "."
    else:
        return candidate
    return replace(candidate, objection=objection, remedy=remedy)
