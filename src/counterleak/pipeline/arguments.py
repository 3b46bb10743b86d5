"""Read the plain arguments that the public functions share."""

import csv
import logging
import os
from collections.abc import Mapping, Sequence
from typing import Any

from counterleak.config import Config
from counterleak.core.specs import Method, parse_spec
from counterleak.serving.policies import POLICIES, Policy

Names = str | Sequence[str]


def policies_from(specs: Names) -> tuple[Policy, ...]:
    """Parse specs such as "round:decimals=2" into policies."""
    return parse_specs(specs, POLICIES, "policy")


def parse_specs(specs: Names, kinds: Mapping[str, type[Method]], what: str) -> tuple[Method, ...]:
    """Parse one spec or several into objects of the given `kinds`, without repeats."""
    listing = [specs] if isinstance(specs, str) else specs
    return tuple(dict.fromkeys(parse_spec(spec, kinds, what) for spec in listing))


ConfigSource = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def open_config(config: ConfigSource, encoding: str | None = None) -> Config:
    """Return the config that a path, a dict or a `Config` gives, or the default for None."""
    if isinstance(config, str | os.PathLike):
        return Config.load(config, encoding)
    return Config.parse({} if config is None else config)


def names_in(names: str | Sequence[str]) -> list[str]:
    """Return the names in a list, or in text with commas, where one with a comma is quoted."""
    if not isinstance(names, str):
        return list(names)
    return [name.strip() for line in csv.reader(names.splitlines()) for name in line]


def quiet(step: str) -> None:
    """Show no progress, which is the default."""


def warn(message: str) -> None:
    """Log a notice. Unless logging is set up otherwise, it goes to standard error."""
    logging.getLogger("counterleak").warning(message)
