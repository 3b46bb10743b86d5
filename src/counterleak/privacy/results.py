"""A differential privacy guarantee, and where its budget went."""

from dataclasses import dataclass
from typing import Literal

Unit = Literal["row", "person"]


@dataclass(frozen=True)
class Spend:
    """The privacy cost of one part of a fit: either zCDP mechanisms, or a run of DP-SGD.

    Attributes
    ----------
    purpose : str
        What was learnt, such as "bounds".
    rho : float
        The cost in zero-concentrated differential privacy (zCDP). It is 0 for DP-SGD.
    delta : float
        The probability that the zCDP bound fails.
    steps : int
        The number of DP-SGD steps. It is 0 for other mechanisms.
    sampling_rate : float
        The probability that a row is in one step's batch.
    noise_multiplier : float
        The standard deviation of DP-SGD's noise, relative to the clipping norm.
    """

    purpose: str
    rho: float = 0.0
    delta: float = 0.0
    steps: int = 0
    sampling_rate: float = 0.0
    noise_multiplier: float = 0.0


@dataclass(frozen=True)
class Privacy:
    """A differential privacy guarantee.

    Attributes
    ----------
    epsilon : float
        The bound on the privacy loss. A smaller value is more private.
    delta : float
        The probability that the bound fails.
    unit : {"row", "person"}
        What the guarantee protects.
    covers : {"explanations", "model and explanations"}
        With "explanations", the model is not covered and may leak by itself.
    ledger : tuple of Spend
        Where the budget went.
    """

    epsilon: float
    delta: float
    unit: Unit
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
        >>> Privacy(1.0, 1e-5, "person", "explanations", ()).describe()
        'The explanations are differentially private at epsilon 1.00 ... for one person, ...'
        """
        terms = (
            f"are differentially private at epsilon {self.epsilon:.2f} and delta {self.delta:g} "
            f"for one {self.unit}, for any number of calls."
        )
        if self.covers == "explanations":
            return f"The explanations {terms} The model is not covered."
        return f"Model and explanations {terms}"
