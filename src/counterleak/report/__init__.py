"""The result of an audit: as an object, as report.json and as report.html."""

import html
import json
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from counterleak.auditor.checks import CHECKS
from counterleak.auditor.membership.results import Unfinished, Verdict
from counterleak.auditor.results import Findings, Run
from counterleak.core.files import write_together
from counterleak.report import overview, page

FORMAT = 1


class Document(ABC):
    """A result that can be written as JSON and as a page, and that shows itself in a notebook."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """Return what report.json holds.

        Returns
        -------
        dict
            Plain lists, dicts, strings and numbers. docs/report.md lists the keys.
        """

    @abstractmethod
    def to_html(self) -> str:
        """Return what report.html holds.

        Returns
        -------
        str
            One page, with no script and no outside resource.
        """

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write report.json and report.html, both or neither.

        Parameters
        ----------
        folder : str or path-like
            Where to write them. It is made if need be, and earlier reports in it are replaced.
        """
        save_report(folder, self.to_dict(), self.to_html())

    def _repr_html_(self) -> str:
        # The frame keeps the page's styles out of the notebook.
        style = "width: 100%; height: 44rem; border: 0; background: white"
        source = html.escape(self.to_html())
        return f'<iframe title="Report" sandbox style="{style}" srcdoc="{source}"></iframe>'


@dataclass(frozen=True, repr=False)
class Report(Document):
    """The result of `audit`. It holds only aggregates, so it can be passed on.

    Attributes
    ----------
    findings : Findings
        Everything that was measured.
    run : Run
        What it takes to repeat the audit.
    exposed_rows : DataFrame or None
        With `list_exposed=True`, the numbers of the most exposed training rows. `save` leaves
        them out.

    Examples
    --------
    >>> import numpy as np
    >>> import counterleak
    >>> X = np.random.default_rng(0).normal(size=(400, 4))
    >>> report = counterleak.audit(None, X[:200], X[200:], released=X[:50])
    >>> report
    <Report: These explanations hand out whole training records>
    >>> report.verdict, report.exit_status
    ('leak', 3)
    >>> report.attacks.loc["dcr_l1", "access"]
    'released'
    >>> report.to_dict()["membership"]["copies"]["exact"]
    50
    >>> report.save("report")
    """

    findings: Findings
    run: Run
    exposed_rows: pd.DataFrame | None = field(default=None, compare=False)

    @property
    def verdict(self) -> Verdict | None:
        """One of "leak", "none-found" and "inconclusive", or None without a membership check."""
        if self.findings.stopped is not None:
            return "inconclusive"
        return None if self.findings.membership is None else self.findings.membership.verdict

    @property
    def exit_status(self) -> int:
        """What `counterleak audit` exits with: 0 to pass, 3 to fail, 4 if it cannot tell."""
        return self.findings.exit_status

    @property
    def attacks(self) -> pd.DataFrame:
        """The membership inference attacks as a frame, indexed by name, the highest AUC first.

        The columns are `access`, `p_value`, `predict_calls`, `explain_calls`, and `auc`,
        `tpr_at_1pct_fpr`, `tpr_at_10pct_fpr` and `pr_auc`, each with its `_low` and `_high` bound.
        """
        figures = ("auc", "tpr_at_1pct_fpr", "tpr_at_10pct_fpr", "pr_auc")
        ends = {"value": "", "low": "_low", "high": "_high"}
        names = [figure + suffix for figure in figures for suffix in ends.values()]
        membership = self.findings.membership
        rows = [
            [each.name, each.access, each.p_value, each.calls.predict, each.calls.explain]
            + [getattr(getattr(each, figure), end) for figure in figures for end in ends]
            for each in (membership.attacks if membership else ())
        ]
        columns = ["name", "access", "p_value", "predict_calls", "explain_calls", *names]
        frame = pd.DataFrame(rows, columns=columns).set_index("name")
        return frame.sort_values("auc", ascending=False, kind="stable")

    def to_dict(self) -> dict[str, Any]:
        content = asdict(self.findings)
        results = dict.fromkeys(CHECKS) | content.pop("checks")
        if self.findings.stopped is not None and self.findings.membership is None:
            results["membership"] = asdict(Unfinished(self.findings.stopped.reason))
        plain: dict[str, Any] = _plain(
            {"format": FORMAT, **content, **results, "run": asdict(self.run)}
        )
        return plain

    def to_html(self) -> str:
        return page.render("report.html", findings=self.findings, run=self.run)

    def __repr__(self) -> str:
        return f"<Report: {overview.title(self.findings)}>"


def save_report(
    folder: str | os.PathLike[str],
    content: dict[str, Any],
    page: str,
    other_files: Mapping[str, str] | None = None,
) -> None:
    """Write report.json, report.html and any other files into `folder`, all of them or none."""
    text = json.dumps(content, indent=2, allow_nan=False) + "\n"
    write_together(Path(folder), {"report.json": text, "report.html": page, **(other_files or {})})


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [_plain(each) for each in value]
    return value
