"""One test for everything that could show a leak: all attacks, and the count of copies."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from counterleak.core.types import Bools, Floats
from counterleak.stats.permutation import Sums, permute

# The attacks are tested on the targets and the copies on all rows, so each gets a fixed share of
# the error rate (a weighted Bonferroni split), which holds however the two depend on each other.
COPIES_SHARE = 0.2


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """Weights that members should carry more of if there is a leak."""

    # Per attack: one line per target, one column per statistic.
    attacks: Mapping[str, Floats]
    is_member: Bools
    # One line per row that is in or out.
    copies: Floats
    is_inside: Bools

    def minus(self, other: "Evidence") -> "Evidence":
        """The paired difference from other evidence on the same rows."""
        attacks = {name: self.attacks[name] - other.attacks[name] for name in other.attacks}
        return Evidence(attacks, self.is_member, self.copies - other.copies, self.is_inside)

    def test(self, rng: np.random.Generator) -> "FamilyTest":
        weights = np.hstack(list(self.attacks.values()))
        names = np.repeat(list(self.attacks), [each.shape[1] for each in self.attacks.values()])
        on_targets = permute(weights, self.is_member, rng)
        return FamilyTest(names, on_targets, permute(self.copies, self.is_inside, rng))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyTest:
    """Every p-value is adjusted for the whole family."""

    _names: np.ndarray
    _attacks: Sums
    _copies: Sums

    def attacks(self) -> dict[str, float]:
        adjusted = np.minimum(self._attacks.p_values() / (1 - COPIES_SHARE), 1)
        return {str(name): float(adjusted[self._names == name].min()) for name in set(self._names)}

    def copies(self) -> float:
        return min(self._copies.p_value() / COPIES_SHARE, 1.0)

    def overall(self) -> float:
        return min(self.copies(), *self.attacks().values())

    def reversed(self, names: list[str]) -> float:
        """The p-value for non-members scoring higher in the named attacks."""
        return Sums(-self._attacks.z[:, np.isin(self._names, names)]).p_value()
