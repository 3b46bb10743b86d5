"""Audit counterfactual explanations for training-data leaks and model copying."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from counterleak.api.auditing import audit
    from counterleak.api.comparing import compare
    from counterleak.api.explaining import explain
    from counterleak.api.fitting import fit
    from counterleak.api.hosting import serve
    from counterleak.api.nobox import nobox_scores
    from counterleak.api.reproducing import reproduce
    from counterleak.api.starting import init
    from counterleak.config import Config
    from counterleak.core.decision import Decision
    from counterleak.core.errors import InputError
    from counterleak.core.outsider import Outsider, People
    from counterleak.membership.attack import Attack
    from counterleak.report import Report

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
    "fit",
    "init",
    "nobox_scores",
    "reproduce",
    "serve",
]

# Resolved on first use, so that `counterleak --help` loads no numerical library.
_HOMES = {
    "Attack": "membership.attack",
    "Config": "config",
    "Decision": "core.decision",
    "InputError": "core.errors",
    "Outsider": "core.outsider",
    "People": "core.outsider",
    "Report": "report",
    "audit": "api.auditing",
    "compare": "api.comparing",
    "explain": "api.explaining",
    "fit": "api.fitting",
    "init": "api.starting",
    "nobox_scores": "api.nobox",
    "reproduce": "api.reproducing",
    "serve": "api.hosting",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
