"""The command `counterleak reproduce`: run a paper's experiments."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_text, progress_display, user_errors
from counterleak.core.files import check_writable

Paper = Annotated[str, Argument(metavar="PAPER", help="The paper: membership or extraction.")]
Data = Annotated[
    Path, Option(metavar="DIR", help="The folder of the paper's tables. A missing one is skipped.")
]
Quick = Annotated[
    bool, Option("--quick", help="Use fewer seeds and rows, to end in a few minutes.")
]
Only = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The parts to make, such as table4. Default: all."),
]
Datasets = Annotated[
    list[str] | None,
    Option(metavar="A,B", help="The tables to use, such as adult. Default: all."),
]
Cache = Annotated[
    Path | None,
    Option(metavar="DIR", help="Where finished work is kept, to resume. Default: cache in --out."),
]


def reproduce(
    paper: Paper,
    data: Data,
    quick: Quick = False,
    only: Only = None,
    datasets: Datasets = None,
    attacks: options.Attacks = None,
    cache: Cache = None,
    jobs: options.Jobs = 1,
    cluster: options.Cluster = None,
    out: options.Out = options.DEFAULT_OUT,
) -> None:
    """Run a paper's experiments, and set our figures beside the published ones.

    An interrupted run resumes. Exit status: 0 if it ran, 2 bad input.
    """
    with user_errors():
        check_writable(out)
        with progress_display() as progress:
            found = counterleak.reproduce(
                paper,
                data,
                quick=quick,
                only=",".join(only or ()),
                datasets=",".join(datasets or ()),
                attacks=attacks or (),
                cache=cache or out / "cache",
                jobs=jobs,
                cluster=cluster,
                progress=progress,
            )
        found.save(out)

    lines = [f"{found.title}. {found.tally}"]
    lines += [
        f"  {table.design.title}: {table.agreeing} of {len(table.compared)}"
        for table in found.tables
        if table.compared
    ]
    lines += [f"Skipped {each.name}: {each.reason}." for each in found.skipped]
    print_text(
        [*lines, f"Report: {out / 'report.html'}, with report.json and CSV files beside it."]
    )
