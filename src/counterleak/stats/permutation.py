"""A max-statistic permutation test: do members carry more weight than chance would give them?

Every statistic is a sum, over members, of weights that were fixed without the membership labels.
Each is standardised by its spread over permutations, and the largest is compared with the largest
under each permutation, so that one test covers any number of statistics (Westfall and Young).
"""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from counterleak.core.parallel import chunks
from counterleak.core.profile import duplicate_groups, first_of_each
from counterleak.core.types import Bools, Floats, Ints

PERMUTATIONS = 9_999
# The shares of top scores that make up the low false-positive tail.
TAILS = (0.01, 0.05)
_MOST_STRATA = 8
_INTERCHANGEABLE = 20
_CELLS = 2_000_000


@dataclass(frozen=True, eq=False)
class Sums:
    """Row 0 holds the observed statistics, and each further row those of one permutation."""

    z: Floats

    def p_values(self) -> Floats:
        """Return each statistic's one-sided p-value, adjusted for all the others."""
        largest = self.z.max(axis=1, keepdims=True, initial=-np.inf)
        # Ties count against the finding. The observed row supplies the 1 in (1 + b) / (B + 1).
        return np.asarray((largest >= self.z[0] - 1e-4).mean(axis=0))

    def p_value(self) -> float:
        return float(self.p_values().min(initial=1.0))


def rank_weights(scores: Floats, strata: Ints) -> Floats:
    """Return weights whose sums give the AUC and the tail rates, overall and in each stratum."""
    found, sizes = np.unique(strata, return_counts=True)
    largest = found[np.argsort(-sizes, kind="stable")[: _MOST_STRATA if len(found) > 1 else 0]]
    groups = [np.ones(len(scores), bool), *(strata == stratum for stratum in largest)]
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


def permute(
    weights: Floats, is_member: Bools, rng: np.random.Generator, blocks: Ints | None = None
) -> Sums:
    """Sum each column of `weights` over the members, as labelled and as relabelled at random.

    Labels move only within `blocks`, so how the members are spread over those counts for nothing.
    """
    blocks = np.zeros(len(weights), int) if blocks is None else blocks
    sums, variances = np.zeros((1 + PERMUTATIONS, weights.shape[1])), np.zeros(weights.shape[1])
    for block in np.unique(blocks) if weights.size else ():
        centred, chosen = weights[blocks == block], is_member[blocks == block]
        centred, share, count = centred - centred.mean(axis=0), chosen.mean(), len(chosen)
        if 0 < share < 1:
            sums[0] += centred[chosen].sum(axis=0)
            sums[1:] += _shuffled_sums(centred, int(chosen.sum()), rng)
            variances += share * (1 - share) * count / (count - 1) * (centred**2).sum(axis=0)
    return Sums(sums / np.where(variances > 1e-18, np.sqrt(variances), np.inf))


def _shuffled_sums(weights: Floats, members: int, rng: np.random.Generator) -> Floats:
    groups = duplicate_groups(weights)
    kinds, counts = weights[first_of_each(groups)], np.bincount(groups)
    # Rows of equal weight are interchangeable, so it is enough to draw how many are members.
    frequent = np.flatnonzero(counts > _INTERCHANGEABLE)
    single = weights[counts[groups] <= _INTERCHANGEABLE]
    colours = np.append(counts[frequent], len(single))
    drawn = rng.multivariate_hypergeometric(colours, members, size=PERMUTATIONS)
    sums = drawn[:, :-1] @ kinds[frequent]
    single = single.astype(np.float32)
    for part in chunks(PERMUTATIONS if len(single) else 0, _CELLS // max(len(single), 1)):
        chosen = np.arange(len(single)) < drawn[part, -1:]
        sums[part] += rng.permuted(chosen, axis=1) @ single
    return np.asarray(sums)
