"""The result of `compare`, as an object, as report.json and as report.html."""

import os
import shlex
from dataclasses import dataclass
from typing import Any

from counterleak.report import FORMAT, Report, page, save_report


@dataclass(frozen=True, eq=False)
class Candidate:
    # A spec, or the path of a saved explainer.
    explainer: str
    policies: tuple[str, ...]
    # None if it could not be fitted.
    report: Report | None = None
    # Why it cannot be recommended.
    objection: str | None = None

    @property
    def name(self) -> str:
        return " + ".join([self.explainer, *self.policies])

    @property
    def option(self) -> str:
        """What to give `audit` or `explain`. `fit` takes the first two words."""
        policies = [word for spec in self.policies for word in ("--policy", spec)]
        return shlex.join(["--explainer", self.explainer, *policies])


@dataclass(frozen=True, repr=False)
class Comparison:
    candidates: tuple[Candidate, ...]
    recommended: Candidate | None

    @property
    def exit_status(self) -> int:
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
        if self.recommended is None:
            return "None of these can be recommended"
        return f"Use {self.recommended.name}"

    @property
    def conclusions(self) -> list[str]:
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
        """What report.json holds."""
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

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json and report.html into `folder`, both or neither."""
        save_report(folder, self.to_dict(), self.to_html())

    def __repr__(self) -> str:
        return f"<Comparison: {self.title}>"
