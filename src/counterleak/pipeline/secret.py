"""Keep the secret that the `laplace` and `margin` policies use beside a private explainer.

It cannot come from the training rows, since one row would then change every answer, nor from the
saved explainer, which is passed on. So it is random, and kept so that a restart draws no new noise.
"""

import hashlib
import os
import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from counterleak.core.errors import InputError
from counterleak.core.files import accessing
from counterleak.serving.policies import Keyed, Policy

FILE, VARIABLE = Path("counterleak-secret"), "COUNTERLEAK_SECRET"
_SHORTEST = 16


def with_secret(policies: Sequence[Policy]) -> tuple[Policy, ...]:
    """Give the secret to the policies that need one. The file is made only if some do."""
    return tuple(
        replace(each, secret=_secret()) if isinstance(each, Keyed) and not each.secret else each
        for each in policies
    )


def _secret() -> int:
    given = os.environ.get(VARIABLE)
    text = os.fsencode(given) if given else _stored()
    if len(text := text.strip()) < _SHORTEST:
        raise InputError(
            f"The secret in {VARIABLE if given else FILE} has fewer than {_SHORTEST} characters; "
            "replace it with a longer, random one."
        )
    return int.from_bytes(hashlib.sha256(text).digest())


def _stored() -> bytes:
    with accessing(FILE, "use"):
        if not FILE.exists() or not FILE.stat().st_size:
            with FileLock(f".{FILE}.lock"), open(FILE, "a", opener=_for_owner) as file:
                if not file.tell():
                    file.write(secrets.token_hex(32) + "\n")
        return FILE.read_bytes()


def _for_owner(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
