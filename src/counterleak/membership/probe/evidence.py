"""Choose the crossings whose explanations would tell most, and weigh the answers.

Two chances decide both. Exposure is the chance that a member is the training row nearest to the
point. Coincidence is the chance that someone else's row would show the same values.
"""

from dataclasses import dataclass

import numpy as np

from counterleak.core.profile import first_of_each, same
from counterleak.core.service import Answers
from counterleak.core.types import Bools, Floats, Ints
from counterleak.membership.probe.crossings import Crossings
from counterleak.membership.probe.crowd import Crowd

_RIVALS = 8
# A guess at how many training rows there are for each row of the crowd.
_ROWS_PER_RIVAL = 2
# Features are correlated, so their joint surprisal is less than the sum.
_INDEPENDENCE = 0.7
# The chance that an explainer draws on a training row that the model gets right, or wrong.
_USED_IF_RIGHT, _USED_IF_WRONG = 0.95, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Probes:
    target: Ints
    points: Floats
    exposure: Floats
    # The other crowd rows of the target's class that lie nearest to the point, padded with -1.
    rivals: Ints


def choose(crowd: Crowd, crossings: Crossings, count: int) -> Probes:
    """Up to `count` points per target. Revealing a feature again is worth half as much."""
    target, revealed = crossings.target, crossings.revealed
    exposure, rivals = _exposure(crowd, target, crossings.points)
    worth = exposure * -np.log(_coincidence(crowd, target, rivals, revealed))
    times_revealed = np.zeros(crowd.values.shape)
    taken = np.zeros(len(target), bool)
    for _ in range(count):
        left = np.flatnonzero(~taken)
        repeats = (times_revealed[target[left]] * revealed[left]).sum(axis=1)
        value = worth[left] * 0.5 ** (repeats / np.maximum(revealed[left].sum(axis=1), 1))
        ranked = left[np.argsort(-value, kind="stable")]
        best = ranked[first_of_each(target[ranked])]
        taken[best] = True
        times_revealed[target[best]] += revealed[best]
    return Probes(target[taken], crossings.points[taken], exposure[taken], rivals[taken])


def weigh(crowd: Crowd, probes: Probes, answers: Answers) -> Floats:
    """For each crowd row, the sum over its probes of the log likelihood ratio of membership."""
    asked = answers.answered
    target = probes.target[asked]
    found = crowd.profile.encode(answers.counterfactuals)
    changed = ~same(found, probes.points[asked])
    matches = (same(found, crowd.values[target]) | ~changed).all(axis=1)

    used = np.where(crowd.mislabelled[target], _USED_IF_WRONG, _USED_IF_RIGHT)
    exposure = probes.exposure[asked] * used
    coincidence = _coincidence(crowd, target, probes.rivals[asked], changed)
    odds = np.log1p(exposure * np.where(matches, 1 / coincidence - 1, -1))

    # Of several counterfactuals for one point, one that matches is enough.
    best = np.full(len(probes.target), -np.inf)
    np.maximum.at(best, asked, odds)
    best[np.isinf(best)] = 0.0
    return np.bincount(probes.target, best, minlength=len(crowd.values)).astype(float)


def _exposure(crowd: Crowd, target: Ints, points: Floats) -> tuple[Floats, Ints]:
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


def _coincidence(crowd: Crowd, target: Ints, rivals: Ints, revealed: Bools) -> Floats:
    """Half from how many rivals share the revealed values, half from how many people do."""
    surprisal = _INDEPENDENCE * (crowd.surprisal[target] * revealed).sum(axis=1)
    own = crowd.values[target]
    sharing = np.zeros(len(target))
    for rival in rivals.T:
        sharing += (same(crowd.values[rival], own) | ~revealed).all(axis=1) & (rival >= 0)
    prior = np.exp(-np.minimum(surprisal, 200))
    return np.asarray((sharing + _RIVALS * prior) / ((rivals >= 0).sum(axis=1) + _RIVALS))
