"""Weigh answers that hold the target's exact values.

Two chances decide what one is worth. Exposure is the chance that a member is the training row
nearest to the point. Coincidence is the chance that someone else's row would show the same values.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints
from counterleak.membership.probe.crowd import Crowd
from counterleak.membership.units import single

_RIVALS = 8
# A guess at how many training rows there are for each row of the crowd.
_ROWS_PER_RIVAL = 2
# Features are correlated, so their joint surprisal is less than the sum.
_INDEPENDENCE = 0.7
# The chance that an explainer draws on a training row that the model gets right, or wrong.
_USED_IF_RIGHT, _USED_IF_WRONG = 0.95, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    """One line per counterfactual that came back."""

    # The call that it answers, and that call's target and point.
    call: Ints
    target: Ints
    points: Floats
    found: Floats
    exposure: Floats
    # The other crowd rows of the target's class that lie nearest to the point, padded with -1.
    rivals: Ints

    def best_per_call(self, figures: Floats) -> pd.Series:
        """Of several counterfactuals for one call, the most telling counts. By target and call."""
        return pd.Series(figures).groupby([pd.Series(self.target), pd.Series(self.call)]).max()


def weigh(crowd: Crowd, replies: Replies) -> pd.Series:
    """By target: the sum over its calls of the log likelihood ratio of membership."""
    target = replies.target
    found = single(replies.found)
    changed = ~same(found, single(replies.points))
    matches = (same(found, single(crowd.values[target])) | ~changed).all(axis=1)
    used = np.where(crowd.mislabelled[target], _USED_IF_WRONG, _USED_IF_RIGHT)
    chance = coincidence(crowd, target, replies.rivals, changed)
    odds = np.log1p(replies.exposure * used * np.where(matches, 1 / chance - 1, -1))
    return replies.best_per_call(odds).groupby(level=0).sum()


def exposures(crowd: Crowd, target: Ints, points: Floats) -> tuple[Floats, Ints]:
    exposure = np.ones(len(target))
    rivals = np.full((len(target), _RIVALS), -1)
    to_target = crowd.profile.gaps(points, crowd.values[target]).sum(axis=1)
    for decided in np.unique(crowd.classes[target]):
        rows = np.flatnonzero(crowd.classes[target] == decided)
        distances, found = crowd.nearest(points[rows], decided, _RIVALS + 1)
        others = np.argsort(found == target[rows, None], axis=1, kind="stable")[:, :-1]
        if (count := others.shape[1]) < 2:
            continue
        rivals[rows, :count] = np.take_along_axis(found, others, axis=1)
        first, last = np.take_along_axis(distances, others[:, [0, -1]], axis=1).T
        # The number of rows within a distance grows about exponentially. Fit the rate to the
        # rivals, and extrapolate to how many training rows would be nearer than the target.
        scale = (last - first + np.median(last - first)) / (2 * np.log(count)) + 1e-6
        nearer = _ROWS_PER_RIVAL * np.exp(np.minimum((to_target[rows] - first) / scale, 30))
        exposure[rows] = 1 / (1 + nearer)
    return exposure, rivals


def coincidence(crowd: Crowd, target: Ints, rivals: Ints, revealed: Bools) -> Floats:
    """Half from how many rivals share the revealed values, half from how many people do."""
    surprisal = _INDEPENDENCE * (crowd.surprisal[target] * revealed).sum(axis=1)
    own = crowd.values[target]
    sharing = np.zeros(len(target))
    for rival in rivals.T:
        sharing += (same(crowd.values[rival], own) | ~revealed).all(axis=1) & (rival >= 0)
    prior = np.exp(-np.minimum(surprisal, 200))
    return np.asarray((sharing + _RIVALS * prior) / ((rivals >= 0).sum(axis=1) + _RIVALS))
