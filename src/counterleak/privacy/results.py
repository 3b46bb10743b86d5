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

    def describe(self) -> str:
        """State the guarantee in plain words.

        Returns
        -------
        str
            What is covered, at which epsilon and delta, and for which privacy unit.

        Examples
        --------
        >>> Privacy(1.0, 1e-5, "person", "explanations", ()).describe()  # doctest: +ELLIPSIS
        'The explanations are differentially private at epsilon 1.00 and delta 1e-05 for one per...'
        """
        terms = (
            f"are differentially private at epsilon {self.epsilon:.2f} and delta {self.delta:g} "
            f"for one {self.unit}, for any number of calls."
        )
        if self.covers == "explanations":
            return f"The explanations {terms} The model is not covered."
        return f"Model and explanations {terms}"
