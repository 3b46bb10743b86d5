"""OpenDP's mechanisms, each charged to a budget. The synthetic table reads rows only here.

Every mechanism takes figures that change by at most 1, in one place or as stated, when one row is
added or removed. Noise comes from the operating system. Each rho is read from OpenDP's maps.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from scipy import special

from counterleak.core.types import Floats, Ints
from counterleak.privacy.accounting import KEYS_DELTA
from counterleak.privacy.results import Spend


@cache
def _opendp() -> Any:
    import opendp.prelude

    opendp.prelude.enable_features("contrib")
    return opendp.prelude


class Budget:
    """A zCDP budget. Costs add up, even if each mechanism depends on earlier outputs."""

    def __init__(self, rho: float, prefix: str = "") -> None:
        """Start a budget of `rho`. `prefix` goes before each purpose in the ledger."""
        self.rho, self._prefix = rho, prefix
        self._spent: dict[str, tuple[float, float]] = {}

    @property
    def spends(self) -> tuple[Spend, ...]:
        return tuple(Spend(self._prefix + purpose, *cost) for purpose, cost in self._spent.items())

    def close(self) -> None:
        """Charge what is left. A cost that depended on the noise would be no guarantee."""
        left = self.rho * (1 - 1e-9) - sum(spend.rho for spend in self.spends)
        if left > 1e-6 * self.rho:
            self._pay("not used", left)

    def scale(self, share: float) -> float:
        """Return the standard deviation of the noise for a mechanism with this share of rho."""
        return float((2 * share * self.rho) ** -0.5) * (1 + 1e-9)

    def counts(self, purpose: str, counts: Ints, share: float) -> Floats:
        """Release a histogram over bins that were fixed beforehand, with Gaussian noise."""
        dp = _opendp()
        mechanism = dp.m.make_gaussian(
            dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64"), self.scale(share)
        )
        self._pay(purpose, mechanism.map(1))
        return np.array(mechanism(counts.ravel().tolist()), float).reshape(counts.shape)

    def keys(
        self, purpose: str, counts: Mapping[str, int], share: float, delta: float
    ) -> dict[str, float]:
        """Release a histogram over secret values. A row's own shows with probability `delta`."""
        dp, scale = _opendp(), self.scale(share)
        mechanism = dp.m.make_gaussian_threshold(
            dp.map_domain(dp.atom_domain(T=str), dp.atom_domain(T="i64")),
            dp.l02inf_distance(dp.absolute_distance(T="i64")),
            scale,
            threshold=int(3 - scale * special.ndtri(delta / 2)),
        )
        # OpenDP's map can report less than the true delta, so the one asked for is charged.
        rho, reported = mechanism.map((1, 1, 1))
        self._pay(purpose, rho, max(delta, reported))
        # Sorted, because the order of the keys would follow that of the rows.
        released = mechanism(dict(counts)) if counts else {}
        return {key: float(count) for key, count in sorted(released.items())}

    def best(self, purpose: str, scores: Ints, share: float) -> int:
        """Release the position of the noisy maximum. One row may move every score, either way."""
        dp = _opendp()
        mechanism = dp.m.make_noisy_max(
            dp.vector_domain(dp.atom_domain(T="i64")),
            dp.linf_distance(T="i64"),
            dp.zero_concentrated_divergence(),
            self.scale(share),
        )
        self._pay(purpose, mechanism.map(1))
        return int(mechanism(scores.tolist()))

    def _pay(self, purpose: str, rho: float, delta: float = 0.0) -> None:
        before = self._spent.get(purpose, (0.0, 0.0))
        self._spent[purpose] = before[0] + rho, before[1] + delta
        rho, delta = np.sum(list(self._spent.values()), axis=0)
        if rho > self.rho or delta > KEYS_DELTA * (1 + 1e-9):
            raise RuntimeError(f"The privacy budget does not cover {purpose}.")
