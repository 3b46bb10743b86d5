"""Print progress and errors to standard error, and summaries to standard output."""

from __future__ import annotations

import io
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from counterleak.core.errors import InputError
from counterleak.core.files import check_writable
from counterleak.core.text import printable

if TYPE_CHECKING:
    from counterleak.core.types import Progress
    from counterleak.report import Report


@contextmanager
def user_errors() -> Iterator[None]:
    """Turn an `InputError` into one line on standard error and exit status 2."""
    try:
        yield
    except InputError as error:
        typer.echo(f"Error: {printable(str(error))}", err=True)
        raise typer.Exit(2) from None


def print_note(note: str) -> None:
    typer.echo(printable(note), err=True)


def print_text(lines: Iterable[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    typer.echo("\n".join(map(printable, lines)))


def run_and_show(audit: Callable[[Progress], Report], out: Path) -> Report:
    """Run an audit, save its report in `out`, and print its summary."""
    check_writable(out)
    with progress_display() as progress:
        report = audit(progress)
    report.save(out)

    from counterleak.cli.summary import print_summary

    print_summary(report, out)
    return report


@contextmanager
def progress_display() -> Iterator[Progress]:
    """Show each step as a spinner on a terminal, or as one line in a log."""
    from rich import progress
    from rich.console import Console

    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda step: print_note(f"{step} ...")
        return
    columns = [
        progress.SpinnerColumn(),
        progress.TimeElapsedColumn(),
        progress.TextColumn("{task.description}", markup=False),
    ]
    with progress.Progress(*columns, console=console, transient=True) as display:
        task = display.add_task("Reading the data")
        yield lambda step: display.update(task, description=step)
