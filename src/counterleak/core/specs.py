"""Parse the specs by which users choose methods: `name` or `name:key=value,key=value`."""

import sys
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, TypeVar, get_type_hints

from pydantic import TypeAdapter, ValidationError

from counterleak.core.errors import InputError, first_line, unknown


class Specified:
    """A dataclass whose fields, other than the keyword-only ones, can be set in a spec."""

    name: ClassVar[str]
    __dataclass_fields__: ClassVar[dict[str, Any]]

    @classmethod
    def own_settings(cls) -> dict[str, Any]:
        """Return the settings that a spec can set, with their defaults."""
        return {each.name: each.default for each in fields(cls) if not each.kw_only}

    @property
    def spec(self) -> str:
        """The spec that selects this method: its name and any settings that are not defaults."""
        changed = [key for key, value in self.own_settings().items() if getattr(self, key) != value]
        settings = ",".join(f"{key}={getattr(self, key)}" for key in changed)
        return f"{self.name}:{settings}" if settings else self.name


Method = TypeVar("Method", bound=Specified)


def parse_spec(spec: object, kinds: Mapping[str, type[Method]], what: str, **given: Any) -> Method:
    """Build the method among `kinds` that `spec` names. An error calls it a `what`."""
    if not isinstance(spec, str):
        raise InputError(f"Give the {what} by name, not as a {type(spec).__name__}.")
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name not in kinds:
        raise unknown(what, name, kinds)
    known, hints = kinds[name].own_settings(), get_type_hints(kinds[name], include_extras=True)
    for pair in filter(None, rest.split(",")):
        key, _, text = (part.strip() for part in pair.partition("="))
        if not known:
            raise InputError(f"The {what} {name!r} has no settings.")
        if key not in known:
            raise unknown(f"{name} setting", key, known)
        try:
            given[key] = TypeAdapter(hints[key]).validate_python(text)
        except ValidationError as error:
            expected = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"The {name} setting {key!r} {expected}.") from None
    return kinds[name](**given)


def import_attribute(name: str, what: str) -> Any:
    """Import `module:attribute`. The working folder is searched too, as by `python -m`."""
    if ":" not in name:
        raise InputError(f"Give the {what} as module:attribute, not {name!r}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        return resolve_name(name)
    except Exception as error:
        raise InputError(f"Cannot import the {what} {name!r} ({first_line(error)}).") from error
    finally:
        sys.path.remove(str(Path.cwd()))
