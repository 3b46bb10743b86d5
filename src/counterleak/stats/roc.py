"""Measure how well scores separate members from non-members. Ties count as random guesses."""

import numpy as np
from scipy import special, stats

from counterleak.core.types import Bools, Floats, Ints
from counterleak.stats.intervals import LEVEL, Estimate, proportion, within_unit

DELTA = 1e-5
# The shares of targets flagged at which epsilon is bounded.
_CUTS = np.array([0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9])


class Roc:
    """The ROC curve of one set of scores, where higher means member."""

    def __init__(self, scores: Floats, is_member: Bools) -> None:
        distinct, step = np.unique(-scores, return_inverse=True)
        # How many members and non-members share each score, from the highest down.
        self._hits = np.bincount(step[is_member], minlength=len(distinct))
        self._misses = np.bincount(step[~is_member], minlength=len(distinct))
        self.members, self.non_members = int(self._hits.sum()), int(self._misses.sum())
        self._tpr = np.append(0, self._hits.cumsum()) / self.members
        self._fpr = np.append(0, self._misses.cumsum()) / self.non_members

    def tpr(self, fpr: Floats | float) -> Floats:
        """Return the highest true-positive rate on the curve at each false-positive rate."""
        left = np.searchsorted(self._fpr, fpr, side="right") - 1
        right = np.minimum(left + 1, len(self._fpr) - 1)
        run = np.maximum(self._fpr[right] - self._fpr[left], 1e-300)
        rise = self._tpr[right] - self._tpr[left]
        return np.asarray(self._tpr[left] + rise * (fpr - self._fpr[left]) / run)

    def merit(self) -> float:
        """Return the AUC plus the TPR at 1% FPR, as one number by which to choose among scores."""
        return self.auc().value + float(self.tpr(0.01))

    def auc(self, level: float = LEVEL) -> Estimate:
        """Estimate the AUC, with DeLong's variance in a Wilson interval so that it holds near 1."""
        beaten = 1 - (self._fpr[:-1] + self._fpr[1:]) / 2
        beating = (self._tpr[:-1] + self._tpr[1:]) / 2
        value = float(self._hits @ beaten) / self.members
        variance = self._hits @ (beaten - value) ** 2 / (self.members * max(self.members - 1, 1))
        variance += (
            self._misses
            @ (beating - value) ** 2
            / (self.non_members * max(self.non_members - 1, 1))
        )
        if variance < 1e-15:
            return proportion(value, min(self.members, self.non_members), level)
        return proportion(value, value * (1 - value) / variance, level)

    def tpr_at(self, fpr: float, level: float = LEVEL) -> Estimate:
        """Estimate the TPR at `fpr`, allowing for the sampling of members and of the threshold."""
        tail = (1 - level) / 2
        count = self.non_members
        fewest, most = stats.binom.ppf([tail, 1 - tail], count, fpr)
        value = float(self.tpr(fpr))
        strict = float(self.tpr(max(fewest - 1, 0) / count))
        lenient = float(self.tpr(min(most + 1, count) / count))
        if fewest == 0:
            # So few non-members cannot place the threshold. One that flags none of them may still
            # have a higher rate than `fpr`; acting on a random part of its flags makes up for that.
            strict *= min(1.0, fpr / special.betaincinv(1, count, 1 - tail))
        sampled = proportion(value, self.members, level)
        below = np.hypot(value - sampled.low, value - strict)
        above = np.hypot(sampled.high - value, lenient - value)
        return within_unit(value, value - below, value + above)

    def pr_auc(self) -> Estimate:
        """Estimate the average precision, with a binomial interval over the members."""
        precision = self._hits.cumsum() / (self._hits + self._misses).cumsum()
        return proportion(min(float(self._hits @ precision) / self.members, 1.0), self.members)

    def epsilon(self, level: float) -> float:
        """Return a lower bound on the epsilon of any private mechanism that has this curve.

        At every threshold, TPR <= exp(epsilon) FPR + delta, and likewise for the two other rates.
        The bounds on the rates are Clopper and Pearson's, and hold for all thresholds at once.
        """
        flagged = (self._hits + self._misses).cumsum()
        cuts = np.searchsorted(flagged, _CUTS * flagged[-1])
        hits, misses = self._hits.cumsum()[cuts], self._misses.cumsum()[cuts]
        tail = (1 - level) / (2 * len(_CUTS))

        def at_least(count: Ints, of: int) -> Floats:
            return np.where(count > 0, special.betaincinv(count, of - count + 1, tail), 0.0)

        tpr = at_least(hits, self.members)
        tnr = at_least(self.non_members - misses, self.non_members)
        return float(
            np.log(max(1, ((tpr - DELTA) / (1 - tnr)).max(), ((tnr - DELTA) / (1 - tpr)).max()))
        )


def neutral(scores: Floats) -> Floats:
    """Return finite scores, in which a target that could not be scored gets the median."""
    known = np.nan_to_num(scores[~np.isnan(scores)], posinf=1e300, neginf=-1e300)
    middle = float(np.median(known)) if len(known) else 0.0
    return np.nan_to_num(scores, nan=middle, posinf=1e300, neginf=-1e300)


def auc_gain(scores: Floats, baseline: Floats, is_member: Bools) -> Estimate:
    """Estimate the difference of two AUCs on the same targets, with DeLong's paired variance."""

    def beaten(values: Floats, side: Bools) -> Floats:
        """Return, for each target on this side, the share of the other side that scores lower."""
        return np.asarray(
            (stats.rankdata(values)[side] - stats.rankdata(values[side])) / (~side).sum()
        )

    gains = [beaten(scores, side) - beaten(baseline, side) for side in (is_member, ~is_member)]
    half = special.ndtri(0.5 + LEVEL / 2) * np.sqrt(
        sum(each.var(ddof=1) / len(each) for each in gains)
    )
    value = float(gains[0].mean())
    return Estimate(value, float(value - half), float(value + half))
