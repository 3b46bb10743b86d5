"""The options that only audits take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Released = Annotated[
    Path | None,
    Option(metavar="FILE", help="Audit this table of counterfactuals, or DiCE's or Alibi's JSON."),
]
ReleasedQueries = Annotated[
    Path | None, Option("--queries", metavar="FILE", help="The rows that --released answers.")
]
Endpoint = Annotated[
    str | None,
    Option(metavar="URL", help="Audit your own running service. Token: $COUNTERLEAK_TOKEN."),
]
MaxCalls = Annotated[
    int | None, Option(metavar="N", help="The most rows to send to --endpoint. Default: 500,000.")
]
Cluster = Annotated[
    str | None,
    Option(metavar="ADDRESS", help="Run the jobs on this Dask scheduler. Workers get the rows."),
]
Attacks = Annotated[
    list[str] | None,
    Option("--attack", metavar="MODULE:NAME", help="Run an attack of your own too. Repeatable."),
]
Group = Annotated[str | None, Option(metavar="COL", help="Break the leak down by this column.")]
QuasiIdentifiers = Annotated[
    str,
    Option(
        metavar="A,B",
        show_default=False,
        help="Features that outsiders know, for the linkage figures.",
    ),
]
ExposedRows = Annotated[
    Path | None,
    Option(
        metavar="FILE", help="Write the numbers of the most exposed training rows here, as CSV."
    ),
]
MaxTargets = Annotated[
    int, Option(metavar="N", help="The most members to test. Lower it for a slow explainer.")
]
Jobs = Annotated[int, Option(metavar="N", help="Pieces of work to run at once. Same results.")]
ExtractionAttacks = Annotated[
    list[str] | None,
    Option(
        "--extraction-attack",
        metavar="SPEC",
        help="adaptive, kd, direct, dual_cf or clamp. Repeatable. Default: the first three.",
    ),
]
