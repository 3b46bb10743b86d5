"""Take in the user's own attacks, as objects or as `module:attribute`."""

from collections.abc import Iterable
from typing import Any

from counterleak.core.errors import InputError, listed
from counterleak.core.imports import import_attribute
from counterleak.core.outsider import ACCESS
from counterleak.membership import ATTACKS, Attack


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
