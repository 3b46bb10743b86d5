"""Read the plain arguments that the public functions share."""

import csv
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from counterleak.config import Config
from counterleak.core.specs import Method, parse_spec
from counterleak.serving.policies import POLICIES
from counterleak.serving.policies.base import Policy

Names = str | Sequence[str]


def policies_from(specs: Names) -> tuple[Policy, ...]:
    return parse_specs(specs, POLICIES, "policy")


def parse_specs(specs: Names, kinds: Mapping[str, type[Method]], what: str) -> tuple[Method, ...]:
    listing = [specs] if isinstance(specs, str) else specs
    return tuple(dict.fromkeys(parse_spec(spec, kinds, what) for spec in listing))


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def open_config(config: ConfigSource, encoding: str | None = None) -> Config:
    if isinstance(config, str | os.PathLike):
        return Config.load(Path(config), encoding)
    return Config.parse({} if config is None else config)


def names_in(names: str | Sequence[str]) -> list[str]:
    """A list, or text with commas. A name that holds a comma goes in double quotes."""
    if not isinstance(names, str):
        return list(names)
    return [name.strip() for line in csv.reader(names.splitlines()) for name in line]


def quiet(step: str) -> None:
    """Show no progress, which is the default."""


def warn(message: str) -> None:
    """The default notice. Unless logging is set up otherwise, it goes to standard error."""
    logging.getLogger("counterleak").warning(message)
