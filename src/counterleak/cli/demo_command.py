"""`counterleak demo`."""

from pathlib import Path

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.terminal import run_and_show, user_errors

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
    """Audit a classifier on the bundled Adult census table."""
    typer.echo("Adult census table: Becker and Kohavi (1996), UCI repository, CC BY 4.0.", err=True)
    with user_errors():
        run_and_show(
            lambda progress: counterleak.audit(
                None, _ADULT, target="income", features=_FEATURES, progress=progress
            ),
            out,
        )
