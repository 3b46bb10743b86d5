"""Record hashes and versions, so that an audit can be repeated and its inputs recognised."""

import hashlib
import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from counterleak.core.files import sha256
from counterleak.tables.table import Table


@dataclass(frozen=True)
class Input:
    """One input of an audit.

    Attributes
    ----------
    role : str
        What it was used as, such as "train", "holdout" or "model".
    file : str or None
        The file's name without its folder, or None for an object in memory.
    sha256 : str
        The hash of the file, or of the rows and labels in memory.
    """

    role: str
    file: str | None
    sha256: str


_PACKAGES = ("counterleak", "numpy", "scipy", "pandas", "scikit-learn", "numba", "jax", "optax")


def versions() -> dict[str, str]:
    """Return the versions of Python and of the packages that results depend on."""
    return {name: version(name) for name in _PACKAGES} | {"python": platform.python_version()}


def of_file(role: str, path: Path) -> Input:
    return Input(role, path.name, sha256(path))


def of_table(role: str, table: Table) -> Input:
    if table.path is not None:
        return of_file(role, table.path)
    digest = hashlib.sha256(repr(list(table.rows.columns)).encode())
    for part in (table.rows, table.labels):
        if part is not None:
            digest.update(pd.util.hash_pandas_object(part, index=False).to_numpy().tobytes())
    return Input(role, None, digest.hexdigest())
