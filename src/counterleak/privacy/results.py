"""A differential privacy guarantee, and where its budget went."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["row", "person"]


@dataclass(frozen=True)
class Spend:
    """Mechanisms that are `rho`-zCDP but for a chance of `delta`, or else `steps` of DP-SGD."""

    purpose: str
    rho: float = 0.0
    delta: float = 0.0
    steps: int = 0
    sampling_rate: float = 0.0
    noise_multiplier: float = 0.0


@dataclass(frozen=True)
class Privacy:
    epsilon: float
    delta: float
    unit: Unit
    # `explanations`: given the model, which may leak by itself.
    covers: Literal["explanations", "model and explanations"]
    ledger: tuple[Spend, ...]
