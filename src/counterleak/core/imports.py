"""Find an object of the user's by `module:attribute`."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from counterleak.core.errors import InputError


def import_attribute(name: str, what: str) -> Any:
    """Modules in the working folder count too, as they do for `python -m`."""
    if ":" not in name:
        raise InputError(f"Give the {what} as module:attribute, not {name!r}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        return resolve_name(name)
    except Exception as error:
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise InputError(f"Cannot import the {what} {name!r} ({cause}).") from error
    finally:
        sys.path.remove(str(Path.cwd()))
