"""The findings on one screen."""

import io
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from counterleak.cli.terminal import printable
from counterleak.core.results.membership import Membership
from counterleak.report import Report, wording
from counterleak.report.advice import advise

_COLOURS = {"leak": "red", "inconclusive": "yellow", "none-found": "green"}


def print_summary(report: Report, out: Path) -> None:
    findings, membership = report.findings, report.findings.membership
    rows = []
    if membership is not None:
        rows += [("Membership", wording.membership_finding(membership)), ("", _figures(membership))]
    if findings.extraction is not None:
        rows.append(("Extraction", wording.extraction_finding(findings.extraction)))
    rows.append(("Quality", wording.quality_summary(findings.explanations)))
    if findings.decision is not None:
        rows.append(("Decision", wording.decision_rule(findings.decision)))
    if note := wording.model_note(report.run):
        rows.append(("Model", note))
    rows += [("Limit", f"{wording.limit_name(each)}: {each.outcome}") for each in findings.limits]
    rows += [("Next", step.action) for step in advise(findings, report.run)[:1]]

    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", no_wrap=True)
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(label, Text(printable(text)))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(highlight=False)
    console.width = min(console.width, 100)
    heading = Text(wording.title(findings), style="bold")
    if membership is not None:
        badge = (f"{membership.verdict.upper()}  ", f"bold {_COLOURS[membership.verdict]}")
        heading = Text.assemble(badge, heading)
    console.print(heading, "", table, sep="\n")
    console.print(Text(f"\nFull report: {printable(str(out / 'report.html'))}"), soft_wrap=True)


def _figures(membership: Membership) -> str:
    best = membership.headline
    auc = f"{best.auc.value:.2f} ({best.auc.low:.2f} to {best.auc.high:.2f})"
    figures = f"Best attack: {best.name}, AUC {auc}."
    return " ".join([figures, *wording.membership_caveats(membership)])
