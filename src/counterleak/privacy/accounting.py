"""Add up privacy costs with dp-accounting's Rényi accountant, and calibrate noise to a budget."""

from collections.abc import Callable, Sequence
from functools import cache
from numbers import Real
from typing import Annotated

import numpy as np
from pydantic import AfterValidator
from scipy import optimize

from counterleak.core.errors import InputError
from counterleak.privacy.results import Spend

DELTA = 1e-5
# The part of delta that one fit may spend on finding categories. It is small so that many fits
# together still keep within DELTA.
KEYS_DELTA = 1e-7
MIN_EPSILON, MAX_EPSILON = 0.01, 1_000
_ORDERS = [1.25, 1.5, 1.75, *np.unique(np.geomspace(2, 2_048, 80).round()).tolist()]
# For a sampled Gaussian, large orders are slow to compute and fractional ones may not converge.
_SAMPLED_ORDERS = [*np.unique(np.geomspace(2, 128, 24).round()).tolist(), 256, 1_024]


def check_epsilon(epsilon: object) -> None:
    if not isinstance(epsilon, Real) or not MIN_EPSILON <= float(epsilon) <= MAX_EPSILON:
        raise InputError(f"epsilon must be from {MIN_EPSILON} to {MAX_EPSILON:,}, not {epsilon!r}.")


def _possible(spend: Spend) -> Spend:
    is_sgd = spend.steps > 0 and 0 < spend.sampling_rate <= 1 and spend.rho == 0
    is_zcdp = spend.steps == 0 and 0 < spend.rho < np.inf
    has_noise = 1e-6 < spend.noise_multiplier < 1e12
    if not 0 <= spend.delta <= DELTA or not (is_zcdp or (is_sgd and has_noise)):
        raise ValueError("no mechanism has such a cost")
    return spend


# Spends read from a file, each checked to be one that a mechanism could have.
Spends = tuple[Annotated[Spend, AfterValidator(_possible)], ...]


def total(spends: Sequence[Spend]) -> tuple[float, float]:
    """Return the epsilon and delta of all spends. Delta exceeds DELTA only after about 90 fits."""
    import dp_accounting
    from dp_accounting import dp_event

    sampled = [spend for spend in spends if spend.steps]
    accountant = dp_accounting.rdp.RdpAccountant(_SAMPLED_ORDERS if sampled else _ORDERS)
    accountant.compose(dp_event.ZCDpEvent(sum(spend.rho for spend in spends)))
    for spend in sampled:
        step = dp_event.GaussianDpEvent(spend.noise_multiplier)
        accountant.compose(dp_event.PoissonSampledDpEvent(spend.sampling_rate, step), spend.steps)
    failures = sum(spend.delta for spend in spends)
    rest = max(DELTA - failures, DELTA / 10)
    return float(accountant.get_epsilon(rest)), max(DELTA, round(failures + rest, 12))


@cache
def rho_for(epsilon: float) -> float:
    """Return the largest zCDP budget that stays within `epsilon`."""
    return _most(lambda rho: [Spend("", rho, KEYS_DELTA)], epsilon)


def reserved(epsilon: float) -> Spend:
    """Return the charge for a fit that has not finished, which is its whole budget."""
    return Spend("an unfinished fit", rho_for(epsilon), KEYS_DELTA)


def sgd_spend(
    purpose: str, spent: Sequence[Spend], epsilon: float, rate: float, steps: int
) -> Spend:
    """Return DP-SGD with the least noise that keeps it and `spent` within `epsilon`."""

    def spend(precision: float) -> Spend:
        return Spend(purpose, steps=steps, sampling_rate=rate, noise_multiplier=1 / precision)

    return spend(_most(lambda precision: [*spent, spend(precision)], epsilon))


def _most(spends: Callable[[float], Sequence[Spend]], epsilon: float) -> float:
    """Return the largest argument of `spends` that stays within `epsilon`, erring low."""
    found = optimize.brentq(lambda log: total(spends(np.exp(log)))[0] - epsilon, -20, 8, xtol=1e-4)
    return float(np.exp(found - 2e-4))
