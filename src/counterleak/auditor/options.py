"""The settings of an audit, and the checks on the arguments that they come from."""

from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any

from counterleak.attacks import extraction
from counterleak.attacks.extraction import DEFAULT_ATTACKS
from counterleak.attacks.extraction import Attack as ExtractionAttack
from counterleak.attacks.membership import ATTACKS, Attack
from counterleak.attacks.outsider import ACCESS
from counterleak.auditor.splits import MAX_TARGETS, MIN_TARGETS
from counterleak.config import Limits
from counterleak.core.errors import InputError, listed
from counterleak.core.parallel import Cluster, Jobs
from counterleak.core.specs import import_attribute
from counterleak.pipeline.arguments import Names, parse_specs

_MAX_JOBS = 256


@dataclass(frozen=True)
class Options:
    """What `audit` was asked for, beside its tables, model and explainer."""

    seed: int = 0
    jobs: Jobs = 1
    max_targets: int = MAX_TARGETS
    attacks: Sequence[Attack] = ATTACKS
    extraction: Sequence[ExtractionAttack] = DEFAULT_ATTACKS
    group: str | None = None
    quasi_identifiers: Sequence[Hashable] = ()
    list_exposed: bool = False
    limits: Limits = field(default_factory=Limits)
    # By column: the bounds and categories that anyone may know.
    public: Mapping[str, Collection[Any]] = field(default_factory=dict)


def options_from(
    seed: int, jobs: int, max_targets: int, attacks: Any, extraction_attacks: Names
) -> Options:
    chosen = parse_specs(extraction_attacks, extraction.ATTACKS, "extraction attack")
    return Options(
        seed=_whole("The seed (--seed, seed=)", seed, 0),
        jobs=_whole("The number of jobs (--jobs, jobs=)", jobs, 1, _MAX_JOBS),
        max_targets=_whole(
            "The number of targets (--max-targets, max_targets=)",
            max_targets,
            MIN_TARGETS,
            MAX_TARGETS,
        ),
        attacks=with_builtin_attacks(attacks),
        extraction=chosen or extraction.DEFAULT_ATTACKS,
    )


@contextmanager
def on_cluster(options: Options, address: str | None) -> Iterator[Options]:
    """Yield the options with the cluster in place of the local jobs, if there is one."""
    if address is None:
        yield options
    else:
        with closing(Cluster(address)) as cluster:
            yield replace(options, jobs=cluster)


def no_holdout(what: str) -> InputError:
    return InputError(
        f"A given {what} needs a holdout, because only you know which rows were not trained on; "
        "give --holdout (X_holdout)."
    )


def _whole(what: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= (most or int(value)):
        bounds = f"{least} or more" if most is None else f"from {least} to {most:,}"
        raise InputError(f"{what} must be a whole number, {bounds}, not {value!r}.")
    return int(value)


def with_builtin_attacks(own: Any) -> tuple[Attack, ...]:
    listing = own if isinstance(own, Iterable) and not isinstance(own, str) else [own]
    attacks = (*ATTACKS, *map(_as_attack, listing))
    names = [name for attack in attacks for name in attack.names]
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise InputError(f"More than one attack is called {listed(twice)}; rename yours.")
    return attacks


def _as_attack(given: Any) -> Attack:
    attack = import_attribute(given, "attack") if isinstance(given, str) else given
    attack = attack() if isinstance(attack, type) and attack is not Attack else attack
    name, access, score = (getattr(attack, each, None) for each in ("name", "access", "score"))
    if not (isinstance(name, str) and name and access in ACCESS and callable(score)):
        raise InputError(
            f"An attack needs a name, an access ({listed(ACCESS)}) and a score function; "
            "make one with counterleak.Attack(name, access, score)."
        )
    return attack if isinstance(attack, Attack) else Attack(name, access, score)
