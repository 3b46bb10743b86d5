"""One test for everything that could show a leak: all attacks, and the count of copies."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.stats.permutation import Sums, permute

# The attacks are tested on the targets and the copies on everyone, so each gets a fixed share of
# the error rate (a weighted Bonferroni split), which holds however they depend on each other.
ATTACKS_SHARE = 0.8
COPIES_SHARE = 0.18
# For verbatim training rows, when the holdout is too small to compare them with.
VERBATIM_SHARE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """Weights that members should carry more of if there is a leak."""

    # Per attack: one line per target, one column per statistic.
    attacks: Mapping[str, Floats]
    is_member: Bools
    # One line per person who is in or out.
    copies: Floats
    is_inside: Bools
    # People with more rows are hit more often, so each is compared with those of their size.
    sizes: Ints

    def minus(self, other: "Evidence") -> "Evidence":
        """The paired difference from other evidence on the same people."""
        attacks = {name: self.attacks[name] - other.attacks[name] for name in other.attacks}
        return replace(self, attacks=attacks, copies=self.copies - other.copies)

    def test(self, rng: np.random.Generator, bands: Ints | None = None) -> "FamilyTest":
        """With `bands`, a target is compared only with those in the same one."""
        weights = np.hstack([np.empty((len(self.is_member), 0)), *self.attacks.values()])
        sizes = np.array([each.shape[1] for each in self.attacks.values()], int)
        names = np.repeat(list(self.attacks), sizes)
        on_targets = permute(weights, self.is_member, rng, bands)
        return FamilyTest(names, on_targets, permute(self.copies, self.is_inside, rng, self.sizes))


@dataclass(frozen=True, eq=False, repr=False)
class FamilyTest:
    """Every p-value is adjusted for the whole family."""

    _names: np.ndarray
    _attacks: Sums
    _copies: Sums

    def attacks(self) -> dict[str, float]:
        adjusted = np.minimum(self._attacks.p_values() / ATTACKS_SHARE, 1)
        return {str(name): float(adjusted[self._names == name].min()) for name in set(self._names)}

    def copies(self) -> float:
        return min(self._copies.p_value() / COPIES_SHARE, 1.0)

    def overall(self) -> float:
        return min([self.copies(), *self.attacks().values()])

    def reversed(self, names: Collection[str]) -> float:
        """The p-value for non-members scoring higher in the named attacks, or in the copies."""
        attacks = Sums(-self._attacks.z[:, np.isin(self._names, list(names))])
        return min(1.0, 2 * attacks.p_value(), 2 * Sums(-self._copies.z).p_value())
