"""The result of an audit, as an object, as report.json and as report.html."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from counterleak.auditor.membership.results import Verdict
from counterleak.auditor.results import Findings, Run, Unfinished
from counterleak.core.files import write_together
from counterleak.report import page, wording
from counterleak.report.advice import advise

FORMAT = 1


@dataclass(frozen=True, repr=False)
class Report:
    """Holds aggregates only, so it can be passed on without passing on any training row."""

    findings: Findings
    run: Run
    # Only if it was asked for: the numbers of the most exposed training rows. `save` leaves it out.
    exposed_rows: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def verdict(self) -> Verdict | None:
        """None if membership was not checked."""
        if self.findings.stopped is not None:
            return "inconclusive"
        return None if self.findings.membership is None else self.findings.membership.verdict

    @property
    def exit_status(self) -> int:
        """What `counterleak audit` exits with: 0 to pass, 3 to fail, 4 if it cannot tell."""
        return self.findings.exit_status

    def to_dict(self) -> dict[str, Any]:
        """What report.json holds."""
        content = {"format": FORMAT, **asdict(self.findings)}
        if self.findings.stopped is not None and self.findings.membership is None:
            content["membership"] = asdict(Unfinished(self.findings.stopped.reason))
        plain: dict[str, Any] = _plain(content | {"run": asdict(self.run)})
        return plain

    def to_html(self) -> str:
        return page.render(
            "report.html",
            findings=self.findings,
            run=self.run,
            advice=advise(self.findings, self.run),
        )

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json and report.html into `folder`, both or neither."""
        save_report(folder, self.to_dict(), self.to_html())

    def __repr__(self) -> str:
        return f"<Report: {wording.title(self.findings)}>"


def save_report(folder: str | os.PathLike[str], content: dict[str, Any], html: str) -> None:
    text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    write_together(Path(folder), {"report.json": text, "report.html": html})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return value
