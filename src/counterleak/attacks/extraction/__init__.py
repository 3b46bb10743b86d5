"""Model extraction attacks, which train a surrogate of the model on the service's answers.

Each attack is one class, listed in `ATTACKS`.
"""

from counterleak.attacks.extraction.adaptive import Adaptive
from counterleak.attacks.extraction.attack import Attack, Surrogate
from counterleak.attacks.extraction.published import Clamp, Direct, DualCf, Kd

__all__ = ["ATTACKS", "DEFAULT_ATTACKS", "Attack", "Surrogate"]

ATTACKS: dict[str, type[Attack]] = {
    kind.name: kind for kind in (Adaptive, Kd, Direct, DualCf, Clamp)
}
DEFAULT_ATTACKS = (Adaptive(), Kd(), Direct())
