"""The command `counterleak init`: write a first config."""

from pathlib import Path
from typing import Annotated

import typer

import counterleak
from counterleak.cli import options
from counterleak.cli.output import print_text, user_errors

OutFile = Annotated[Path, typer.Option(metavar="FILE", help="The config to write. Must be new.")]


def init(
    train: options.Train,
    target: options.Target,
    person: options.Person = None,
    encoding: options.Encoding = None,
    out: OutFile = Path("counterleak.toml"),
) -> None:
    """Write a commented config with the kind of each column, for you to correct.

    Exit status: 0, or 2 for bad input.
    """
    with user_errors():
        counterleak.init(train, target=target, person=person, encoding=encoding, save=out)
    print_text([f"Wrote {out}. Check its columns, and then add --config {out} to any command."])
