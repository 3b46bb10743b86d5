"""Audit counterfactual explanations for training-data leaks and model copying."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from counterleak import explainers
    from counterleak.api._audit import audit
    from counterleak.api._compare import compare
    from counterleak.api._explain import explain
    from counterleak.api._fit import fit
    from counterleak.api._init import init
    from counterleak.api._nobox import nobox_scores
    from counterleak.api._reproduce import reproduce
    from counterleak.api._serve import serve
    from counterleak.attacks.membership.attack import Attack
    from counterleak.attacks.outsider import Outsider, People
    from counterleak.config import Config
    from counterleak.core.decision import Decision
    from counterleak.core.errors import InputError
    from counterleak.report import Report

    __version__: str

__all__ = [
    "Attack",
    "Config",
    "Decision",
    "InputError",
    "Outsider",
    "People",
    "Report",
    "audit",
    "compare",
    "explain",
    "explainers",
    "fit",
    "init",
    "nobox_scores",
    "reproduce",
    "serve",
]

# Resolved on first use, so that `counterleak --help` loads no numerical library.
_HOMES = {
    "Attack": "attacks.membership.attack",
    "Config": "config",
    "Decision": "core.decision",
    "InputError": "core.errors",
    "Outsider": "attacks.outsider",
    "People": "attacks.outsider",
    "Report": "report",
    "audit": "api._audit",
    "compare": "api._compare",
    "explain": "api._explain",
    "fit": "api._fit",
    "init": "api._init",
    "nobox_scores": "api._nobox",
    "reproduce": "api._reproduce",
    "serve": "api._serve",
}


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name == "explainers":
        return import_module(f"{__name__}.explainers")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
