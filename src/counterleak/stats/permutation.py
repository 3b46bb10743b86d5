"""A max-statistic permutation test: do members carry more weight than chance would give them?

Every statistic is a sum, over members, of weights that were fixed without the membership labels.
Each is standardised by its spread over permutations, and the largest is compared with the largest
under each permutation, so that one test covers any number of statistics (Westfall and Young).
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from counterleak.core.jobs import chunks
from counterleak.core.types import Bools, Floats, Ints

PERMUTATIONS = 9_999
# The shares of top scores that make up the low false-positive tail.
TAILS = (0.01, 0.05)
_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Sums:
    """Row 0 holds the observed statistics, and each further row those of one permutation."""

    z: Floats

    def p_values(self) -> Floats:
        """For each statistic, its one-sided p-value adjusted for all the others."""
        largest = self.z.max(axis=1, keepdims=True)
        # Ties count against the finding. The observed row supplies the 1 in (1 + b) / (B + 1).
        return np.asarray((largest >= self.z[0] - 1e-6).mean(axis=0))

    def p_value(self) -> float:
        return float(self.p_values().min())


def rank_weights(scores: Floats, strata: Ints) -> Floats:
    """Weights whose sums are the AUC and the tails, pooled and within each stratum."""
    groups = [np.ones(len(scores), bool), *(strata == stratum for stratum in np.unique(strata))]
    weights = np.zeros((len(scores), len(groups), 1 + len(TAILS)))
    for position, group in enumerate(groups):
        size = group.sum()
        above = stats.rankdata(-scores[group], method="min") - 1
        tied = stats.rankdata(-scores[group], method="max") - above
        midrank = 1 - (above + tied / 2) / size
        in_tail = [np.clip((np.ceil(share * size) - above) / tied, 0, 1) for share in TAILS]
        block = np.column_stack([midrank, *in_tail])
        weights[group, position] = block - block.mean(axis=0)
    return weights.reshape(len(scores), -1)


def centre_within(weights: Floats, strata: Ints) -> Floats:
    """Weights whose sums ignore how the members are spread over the strata."""
    centred = weights.copy()
    for stratum in np.unique(strata):
        centred[strata == stratum] -= weights[strata == stratum].mean(axis=0)
    return centred


def permute(weights: Floats, is_member: Bools, rng: np.random.Generator) -> Sums:
    """Sum each column of `weights` over the members, as labelled and as relabelled at random."""
    weights = weights - weights.mean(axis=0)
    observed = weights[is_member].sum(axis=0)
    kinds, counts = np.unique(weights, axis=0, return_counts=True)
    if 20 * len(kinds) < len(weights):
        # Rows of equal weight are interchangeable, so it is enough to draw how many are members.
        drawn = rng.multivariate_hypergeometric(counts, int(is_member.sum()), size=PERMUTATIONS)
        shuffled = [drawn @ kinds]
    else:
        shuffled = [
            rng.permuted(np.tile(is_member, (part.stop - part.start, 1)), axis=1) @ weights
            for part in chunks(PERMUTATIONS, _CELLS // len(weights))
        ]
    share, count = is_member.mean(), len(weights)
    spread = np.sqrt(share * (1 - share) * count / (count - 1) * (weights**2).sum(axis=0))
    return Sums(np.vstack([observed, *shuffled]) / np.where(spread > 1e-9, spread, np.inf))
