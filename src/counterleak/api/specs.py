"""Turn `name` or `name:key=value,key=value` into an explainer."""

from dataclasses import replace
from typing import Any, get_type_hints

from pydantic import TypeAdapter, ValidationError

from counterleak.config import Config
from counterleak.core.constraints import Constraints
from counterleak.core.errors import InputError, listed, unknown
from counterleak.explainers import EXPLAINERS, Explainer


def build_explainer(spec: str | Explainer, config: Config, seed: int) -> Explainer:
    """The config's constraints are added to the explainer's own. An object keeps its own seed."""
    if isinstance(spec, Explainer):
        return _constrained(spec, config.constraints)
    if not isinstance(spec, str):
        raise InputError(
            f"Give the explainer as a name or an Explainer, not a {type(spec).__name__}."
        )
    name, _, rest = (part.strip() for part in spec.partition(":"))
    if name not in EXPLAINERS:
        raise unknown("explainer", name, EXPLAINERS)
    kind = EXPLAINERS[name]
    known, hints = kind.own_settings(), get_type_hints(kind)
    settings: dict[str, Any] = {"seed": seed}
    for pair in filter(None, rest.split(",")):
        key, _, text = (part.strip() for part in pair.partition("="))
        if key not in known:
            raise unknown(f"{name} setting", key, known)
        try:
            settings[key] = TypeAdapter(hints[key]).validate_python(text)
        except ValidationError as error:
            expected = error.errors()[0]["msg"].removeprefix("Input ")
            raise InputError(f"The {name} setting {key!r} {expected}.") from None
    return _constrained(kind(**settings), config.constraints)


def _constrained(explainer: Explainer, constraints: Constraints) -> Explainer:
    own = explainer.constraints.model_dump(exclude_defaults=True)
    asked = constraints.model_dump(exclude_defaults=True)
    if not (added := {key: value for key, value in asked.items() if own.get(key) != value}):
        return explainer
    if twice := added.keys() & own.keys():
        raise InputError(
            f"The explainer and the config both set {listed(sorted(twice))}, and differ; "
            "set each constraint in one place."
        )
    if explainer.is_fitted:
        raise InputError(
            f"The explainer is fitted already, without the config's {listed(added)}; "
            "give it unfitted, or with those constraints."
        )
    return replace(explainer, **added)
