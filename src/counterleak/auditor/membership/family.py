"""One test for everything that could show a leak: all attacks, and all matching."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from counterleak.core.types import Bools, Floats, Ints
from counterleak.stats.permutation import Sums, permute

# The attacks are tested on the targets and the matches on everyone, so each gets a fixed share of
# the error rate (a weighted Bonferroni split), which holds however they depend on each other.
ATTACKS_SHARE = 0.7
MATCHES_SHARE = 0.175
# For each of the five kinds of copy, when it is compared with coincidence and not with the holdout.
COINCIDENCE_SHARE = 0.025


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    """Weights that members should carry more of if there is a leak."""

    # Per attack: one line per target, one column per statistic.
    attacks: Mapping[str, Floats]
    target_is_member: Bools
    # A target is compared only with those in the same block.
    target_blocks: Ints
    # The same for the matches, with one line for every member and non-member.
    matches: Floats
    is_member: Bools
    blocks: Ints

    def minus(self, other: "Evidence") -> "Evidence":
        """Return the paired difference from other evidence on the same people."""
        attacks = {name: self.attacks[name] - other.attacks[name] for name in other.attacks}
        return replace(self, attacks=attacks, matches=self.matches - other.matches)

    def test(self, rng: np.random.Generator) -> "FamilyTest":
        weights = np.hstack([np.empty((len(self.target_is_member), 0)), *self.attacks.values()])
        sizes = np.array([each.shape[1] for each in self.attacks.values()], int)
        return FamilyTest(
            np.repeat(list(self.attacks), sizes),
            permute(weights, self.target_is_member, rng, self.target_blocks),
            permute(self.matches, self.is_member, rng, self.blocks),
        )


@dataclass(frozen=True, eq=False, repr=False)
class FamilyTest:
    """Every p-value is adjusted for the whole family."""

    _names: np.ndarray
    _attacks: Sums
    _matches: Sums

    def attacks(self) -> dict[str, float]:
        adjusted = np.minimum(self._attacks.p_values() / ATTACKS_SHARE, 1)
        return {str(name): float(adjusted[self._names == name].min()) for name in set(self._names)}

    def matches(self) -> Floats:
        """Return a p-value for each column of the matches' weights."""
        return np.asarray(np.minimum(self._matches.p_values() / MATCHES_SHARE, 1))

    def overall(self) -> float:
        return min([1.0, *self.matches().tolist(), *self.attacks().values()])

    def reversed(self, names: Collection[str], columns: slice) -> float:
        """Return the p-value for non-members scoring higher in these attacks and matches."""
        attacks = Sums(-self._attacks.z[:, np.isin(self._names, list(names))])
        return min(1.0, 2 * attacks.p_value(), 2 * Sums(-self._matches.z[:, columns]).p_value())
