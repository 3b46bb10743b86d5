"""Weigh answers that hold the target's exact values.

Two chances decide what one is worth. Exposure is the chance that a member is the training row
nearest to the point. Coincidence is the chance that someone else's row would show the same values.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.attacks.membership.units import single
from counterleak.core.profile import same
from counterleak.core.types import Bools, Floats, Ints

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


def weigh(known_records: KnownRecords, replies: Replies) -> pd.Series:
    """By target: the sum over its calls of the log likelihood ratio of membership."""
    target = replies.target
    found = single(replies.found)
    changed = ~same(found, single(replies.points))
    matches = (same(found, single(known_records.values[target])) | ~changed).all(axis=1)
    used = np.where(known_records.mislabelled[target], _USED_IF_WRONG, _USED_IF_RIGHT)
    chance = coincidence(known_records, target, replies.rivals, changed)
    odds = np.log1p(replies.exposure * used * np.where(matches, 1 / chance - 1, -1))
    return replies.best_per_call(odds).groupby(level=0).sum()


def exposures(known_records: KnownRecords, target: Ints, points: Floats) -> tuple[Floats, Ints]:
    exposure = np.ones(len(target))
    rivals = np.full((len(target), _RIVALS), -1)
    to_target = known_records.profile.distances(points, known_records.values[target]).sum(axis=1)
    for decided in np.unique(known_records.classes[target]):
        rows = np.flatnonzero(known_records.classes[target] == decided)
        distances, found = known_records.nearest(points[rows], decided, _RIVALS + 1)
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


def coincidence(known_records: KnownRecords, target: Ints, rivals: Ints, revealed: Bools) -> Floats:
    """Half from how many rivals share the revealed values, half from how many people do."""
    surprisal = _INDEPENDENCE * (known_records.surprisal[target] * revealed).sum(axis=1)
    own = known_records.values[target]
    sharing = np.zeros(len(target))
    for rival in rivals.T:
        sharing += (same(known_records.values[rival], own) | ~revealed).all(axis=1) & (rival >= 0)
    prior = np.exp(-np.minimum(surprisal, 200))
    return np.asarray((sharing + _RIVALS * prior) / ((rivals >= 0).sum(axis=1) + _RIVALS))
