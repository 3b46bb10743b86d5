"""Checks on the plain arguments of the public functions."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from numbers import Integral
from typing import Any

from counterleak import extraction
from counterleak.api.attacks import with_builtin_attacks
from counterleak.api.inputs import names_in
from counterleak.auditor.design import Options
from counterleak.auditor.run import CHECKS
from counterleak.auditor.sampling import MAX_TARGETS, MIN_TARGETS
from counterleak.config import Config
from counterleak.core.cluster import Cluster
from counterleak.core.errors import InputError, unknown
from counterleak.core.specs import Method, parse_spec
from counterleak.serving.policies import POLICIES
from counterleak.serving.policy import Policy

Names = str | Sequence[str]

_MAX_JOBS = 256


def options_from(
    seed: int, jobs: int, max_targets: int, attacks: Any, extraction_attacks: Names
) -> Options:
    copiers = _parsed(extraction_attacks, extraction.ATTACKS, "extraction attack")
    return Options(
        seed=_whole("The seed", seed, 0),
        jobs=_whole("The number of jobs", jobs, 1, _MAX_JOBS),
        max_targets=_whole("The number of targets", max_targets, MIN_TARGETS, MAX_TARGETS),
        attacks=with_builtin_attacks(attacks),
        extraction=copiers or extraction.DEFAULT_ATTACKS,
    )


@contextmanager
def on_cluster(options: Options, address: str | None) -> Iterator[Options]:
    """The options with the cluster in place of the local jobs, if there is one."""
    if address is None:
        yield options
    else:
        with closing(Cluster(address)) as cluster:
            yield replace(options, jobs=cluster)


def policies_from(specs: Names) -> tuple[Policy, ...]:
    return _parsed(specs, POLICIES, "policy")


def checks_from(asked: Names, config: Config, is_release: bool = False) -> tuple[str, ...]:
    names = names_in(asked)
    for name in names or [""]:
        if name not in CHECKS:
            raise unknown("check", name, CHECKS)
    if is_release:
        if "membership" not in names or config.limits.calls or config.limits.min_validity:
            raise InputError(
                "A release can be checked for membership only, not extraction or validity."
            )
        return ("membership",)
    # A gate that skips one of its limits would pass for the wrong reason.
    limited = {"membership": config.limits.covers_membership, "extraction": config.limits.calls}
    for name in CHECKS:
        if limited[name] and name not in names:
            raise InputError(
                f"The config sets a limit on {name}, so that check cannot be left out."
            )
    return tuple(name for name in CHECKS if name in names)


def no_holdout(what: str) -> InputError:
    return InputError(
        f"A given {what} needs a holdout: only you know which rows were not trained on."
    )


def _parsed(specs: Names, kinds: Mapping[str, type[Method]], what: str) -> tuple[Method, ...]:
    listing = [specs] if isinstance(specs, str) else specs
    return tuple(dict.fromkeys(parse_spec(spec, kinds, what) for spec in listing))


def _whole(what: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= (most or int(value)):
        bounds = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{what} must be a whole number, {bounds}, not {value!r}.")
    return int(value)
