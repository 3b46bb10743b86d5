"""Print the findings of an audit or a comparison on one screen."""

import io
import sys
from pathlib import Path

from rich.console import Console
from rich.table import Table
from rich.text import Text

from counterleak.core.text import printable
from counterleak.pipeline.training import column_notes
from counterleak.report import Report, overview, wording
from counterleak.report.comparison import Comparison
from counterleak.report.sections import section_for

_COLOURS = {"leak": "red", "inconclusive": "yellow", "none-found": "green"}


def print_summary(report: Report, out: Path) -> None:
    findings = report.findings
    rows = [
        (name.capitalize() if n == 0 else "", sentence)
        for name, result in findings.checks.items()
        for n, sentence in enumerate(section_for(name).summary(result))
    ]
    if findings.stopped is not None and findings.membership is None:
        rows.append(("Cause", findings.stopped.reason))
    if guarantee := overview.guarantee(findings, report.run):
        rows.append(("Guarantee", guarantee))
    if findings.explanations.queries or findings.stopped is None:
        rows.append(("Quality", overview.quality_summary(findings.explanations)))
    if way_out := overview.way_out(findings.explanations):
        rows.append(("Way out", " ".join(way_out)))
    if findings.decision is not None:
        rows.append(("Decision", overview.decision_rule(findings.decision)))
    if note := overview.model_note(report.run):
        rows.append(("Model", note))
    rows += _columns(report)
    rows += [("Limit", f"{overview.limit_name(each)}: {each.outcome}") for each in findings.limits]
    rows += [("Next", step.action) for step in overview.advise(findings, report.run)[:1]]

    heading = Text(overview.title(findings), style="bold")
    if report.verdict is not None:
        badge = (f"{report.verdict.upper()}  ", f"bold {_COLOURS[report.verdict]}")
        heading = Text.assemble(badge, heading)
    _print(heading, rows, out)


def print_comparison(comparison: Comparison, out: Path) -> None:
    rows = []
    for each in comparison.candidates:
        outcome = (
            "Recommended." if each is comparison.recommended else each.objection or "Acceptable."
        )
        if each.report is not None and (found := each.report.findings).membership is not None:
            quality = found.explanations
            outcome += (
                f" AUC {found.membership.headline.auc.value:.2f}, validity "
                f"{wording.percent(quality.validity)}, distance {quality.distance or 0:.2f}"
                + (
                    f", survival {wording.percent(quality.survival.value)}."
                    if quality.survival
                    else "."
                )
            )
        rows.append((each.name, outcome))
        rows += [("", f"To pass: {each.remedy}")] if each.remedy else []
    audited = [each.report for each in comparison.candidates if each.report is not None]
    rows += _columns(audited[0]) if audited else []
    rows += [("", ""), *(("Next", sentence) for sentence in comparison.conclusions)]
    _print(Text(printable(comparison.title), style="bold"), rows, out)


def _print(heading: Text, rows: list[tuple[str, str]], out: Path) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="bold", max_width=36, overflow="fold")
    table.add_column(overflow="fold")
    for label, text in rows:
        table.add_row(Text(printable(label)), Text(printable(text)))

    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    console = Console(highlight=False)
    console.width = min(console.width, 100)
    console.print(heading, "", table, sep="\n")
    console.print(Text(f"\nFull report: {printable(str(out / 'report.html'))}"), soft_wrap=True)


def _columns(report: Report) -> list[tuple[str, str]]:
    notes = column_notes(report.run.left_out, report.run.notes)
    return [("Columns", " ".join(notes))] if notes else []
