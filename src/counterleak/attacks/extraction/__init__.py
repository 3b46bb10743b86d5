"""Extraction attacks: copy the model from its answers. Each is one class in `ATTACKS`."""

from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.attack import Attack, Copy
from counterleak.attacks.extraction.published import Clamp, Direct, DualCf, Kd

__all__ = ["ATTACKS", "DEFAULT_ATTACKS", "Attack", "Copy"]

ATTACKS: dict[str, type[Attack]] = {
    kind.name: kind for kind in (Adaptive, Kd, Direct, DualCf, Clamp)
}
DEFAULT_ATTACKS = (Adaptive(), Kd(), Direct())
