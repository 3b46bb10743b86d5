"""The command `counterleak demo`: show a leak and its fix on a bundled table."""

from functools import partial
from pathlib import Path
from textwrap import indent

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import run_and_show, user_errors

_ADULT = Path(__file__).parent.parent / "data" / "adult.csv.gz"
# All but the census weight, which describes no one, and a numbered copy of education.
_FEATURES = (
    "age",
    "workclass",
    "education",
    "marital-status",
    "occupation",
    "relationship",
    "race",
    "sex",
    "capital-gain",
    "capital-loss",
    "hours-per-week",
    "native-country",
)
_CONFIG = {
    "decision": {"favourable": ">50K"},
    "constraints": {
        "frozen": ["age", "marital-status", "relationship", "race", "sex", "native-country"],
    },
    "columns": {
        "workclass": {"label": "type of employer"},
        "marital-status": {"label": "marital status"},
        "relationship": {"label": "role in the household"},
        "capital-gain": {"label": "capital gains", "unit": "$ a year"},
        "capital-loss": {"label": "capital losses", "unit": "$ a year"},
        "hours-per-week": {"label": "working hours", "unit": "a week"},
        "native-country": {"label": "country of birth"},
    },
}


def demo(out: options.Out = options.DEFAULT_OUT) -> None:
    """Show a leak on the bundled Adult census table, then its fix, and a notice."""
    typer.echo("Adult census table: Becker and Kohavi (1996), UCI repository, CC BY 4.0.", err=True)
    audit = partial(counterleak.audit, None, _ADULT, target="income", features=_FEATURES, jobs=2)
    with user_errors():
        run_and_show(lambda progress: audit(progress=progress), out)
        typer.echo("\nThe fix: --explainer recourse, with a config of what people can change.\n")
        fixed = run_and_show(
            lambda progress: audit(
                explainer="recourse", config=_CONFIG, checks="membership", progress=progress
            ),
            out / "fixed",
        )
    for notice in fixed.findings.explanations.example_notices[:1]:
        typer.echo(f"\nThe notice for one synthetic applicant:\n\n{indent(notice.strip(), '  ')}")
