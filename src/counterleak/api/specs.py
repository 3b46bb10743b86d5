"""Turn `name` or `name:key=value,key=value` into an explainer."""

from dataclasses import fields
from typing import get_type_hints

from pydantic import TypeAdapter, ValidationError

from counterleak.config import Config
from counterleak.core.errors import InputError, unknown
from counterleak.explainers import EXPLAINERS, Explainer


def build_explainer(spec: str | Explainer, config: Config, seed: int) -> Explainer:
    if isinstance(spec, Explainer):
        return spec
    if not isinstance(spec, str):
        raise InputError(
            f"Give the explainer as a name or an Explainer, not a {type(spec).__name__}."
        )
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name not in EXPLAINERS:
        raise unknown("explainer", name, EXPLAINERS)
    kind = EXPLAINERS[name]
    known, hints = [field.name for field in fields(kind)], get_type_hints(kind)
    settings = {}
    for pair in filter(None, rest.split(",")):
        key, _, text = (part.strip() for part in pair.partition("="))
        if key not in known:
            raise unknown(f"{name} setting", key, known)
        try:
            settings[key] = TypeAdapter(hints[key]).validate_python(text)
        except ValidationError as error:
            expected = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"The {name} setting {key!r} {expected}.") from None
    return kind(**settings)
