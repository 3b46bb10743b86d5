"""The command `counterleak demo`: show a leak and its fix on a bundled table."""

from functools import partial
from pathlib import Path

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


def demo(out: options.Out = options.DEFAULT_OUT) -> None:
    """Show a leak on the bundled Adult census table, and then its fix."""
    typer.echo("Adult census table: Becker and Kohavi (1996), UCI repository, CC BY 4.0.", err=True)
    audit = partial(counterleak.audit, None, _ADULT, target="income", features=_FEATURES, jobs=2)
    with user_errors():
        run_and_show(lambda progress: audit(progress=progress), out)
        typer.echo("\nThe fix: the same audit with --explainer private-nice.\n")
        run_and_show(
            lambda progress: audit(
                explainer="private-nice", checks="membership", progress=progress
            ),
            out / "fixed",
        )
