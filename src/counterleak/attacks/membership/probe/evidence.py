"""Request explanations for the most informative crossings, and score the answers.

Two probabilities decide what an exact match is worth. Exposure is the probability that the target,
if it is a member, is the training row nearest to the crossing. Coincidence is the probability that
another person's row has the same values.

For explainers that perturb or interpolate what they copy, two more scores compare the residual of
an answer if its source was the target with the residual if it was one of the target's neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from counterleak.attacks.membership.probe.crossings import Crossings
from counterleak.attacks.membership.probe.moves import KnownRecords
from counterleak.attacks.membership.scales import to_float32
from counterleak.core.profile import first_of_each, same
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats, Ints

_NEIGHBOURS = 8
# The assumed number of training rows for each known record.
_TRAINING_ROWS_PER_RECORD = 2
# Features are correlated, so their joint surprisal is less than the sum.
_INDEPENDENCE = 0.7
# The chance that an explainer draws on a training row that the model gets right, or wrong.
_USED_IF_RIGHT, _USED_IF_WRONG = 0.95, 0.1


@dataclass(frozen=True, eq=False, repr=False)
class Replies:
    """The counterfactuals that came back, one per row."""

    # The call that it answers, and that call's target and point.
    call: Ints
    target: Ints
    points: Floats
    found: Floats
    exposure: Floats
    # The other known records of the target's class that are nearest to the point, padded with -1.
    neighbours: Ints

    def best_per_call(self, figures: Floats) -> pd.Series:
        """Return the highest figure among each call's counterfactuals, by target and call."""
        return pd.Series(figures).groupby([pd.Series(self.target), pd.Series(self.call)]).max()


def request_explanations(
    service: Service, known: KnownRecords, crossings: Crossings, rounds: int
) -> Replies:
    """Make at most one explain call per target and round, for its most informative crossing.

    A crossing is worth its exposure times the surprisal of what it would reveal, and half as much
    for a feature that was already revealed. Each round also shows which moves the explainer undoes,
    since it may freeze a feature or refuse a value out of range. Later rounds avoid the moves that
    it does not undo.
    """
    target, points, revealed = crossings.target, crossings.points, crossings.revealed
    exposure, neighbours = exposures(known, target, points)
    worth = exposure * -np.log(coincidence(known, target, neighbours, revealed))
    # A kind of move is a column, and whether the value lies outside the data.
    kinds = 2 * np.arange(points.shape[1], dtype=np.int16) + known.is_out_of_range(points)
    tried, taken_back = np.ones((2, 2 * points.shape[1]))
    times_revealed = np.zeros(known.values.shape, np.int8)
    left, calls, found = np.arange(len(target)), [], []
    for _ in range(rounds):
        shown = revealed[left]
        repeats = (times_revealed[target[left]] * shown).sum(axis=1) / np.maximum(
            shown.sum(axis=1), 1
        )
        reliability = np.min((taken_back / tried)[kinds[left]], axis=1, where=shown, initial=1.0)
        ranked = left[np.argsort(-worth[left] * reliability * 0.5**repeats, kind="stable")]
        best = ranked[first_of_each(target[ranked])]
        left = np.setdiff1d(left, best)

        answers = service.explain(known.profile.decode(points[best]))
        calls.append(best[answers.answered])
        found.append(known.profile.encode(answers.counterfactuals))
        returned = np.zeros((len(best), points.shape[1]), bool)
        changed = ~same(to_float32(found[-1]), to_float32(points[calls[-1]]))
        returned[answers.answered] = changed & ~known.is_out_of_range(found[-1])
        tried += np.bincount(kinds[best][revealed[best]], minlength=len(tried))
        taken_back += np.bincount(kinds[best][revealed[best] & returned], minlength=len(tried))
        times_revealed[target[best]] += revealed[best]
    call = np.concatenate(calls)
    return Replies(
        call, target[call], points[call], np.concatenate(found), exposure[call], neighbours[call]
    )


def exact(known: KnownRecords, replies: Replies) -> pd.Series:
    """Sum, over each target's calls, the log likelihood ratio of membership from exact matches."""
    target = replies.target
    found = to_float32(replies.found)
    changed = ~same(found, to_float32(replies.points))
    matches = (same(found, to_float32(known.values[target])) | ~changed).all(axis=1)
    used = np.where(known.mislabelled[target], _USED_IF_WRONG, _USED_IF_RIGHT)
    chance = coincidence(known, target, replies.neighbours, changed)
    odds = np.log1p(replies.exposure * used * np.where(matches, 1 / chance - 1, -1))
    return replies.best_per_call(odds).groupby(level=0).sum()


def exposures(known: KnownRecords, target: Ints, points: Floats) -> tuple[Floats, Ints]:
    """Return each crossing's exposure, and its nearest known records other than the target."""
    exposure = np.ones(len(target))
    neighbours = np.full((len(target), _NEIGHBOURS), -1)
    to_target = known.profile.distances(points, known.values[target]).sum(axis=1)
    for decided in np.unique(known.classes[target]):
        rows = np.flatnonzero(known.classes[target] == decided)
        distances, found = known.nearest(points[rows], decided, _NEIGHBOURS + 1)
        others = np.argsort(found == target[rows, None], axis=1, kind="stable")[:, :-1]
        if (count := others.shape[1]) < 2:
            continue
        neighbours[rows, :count] = np.take_along_axis(found, others, axis=1)
        first, last = np.take_along_axis(distances, others[:, [0, -1]], axis=1).T
        # The number of rows within a distance grows about exponentially. Fit the rate to the
        # neighbours, and extrapolate to how many training rows would be nearer than the target.
        scale = (last - first + np.median(last - first)) / (2 * np.log(count)) + 1e-6
        nearer = _TRAINING_ROWS_PER_RECORD * np.exp(
            np.minimum((to_target[rows] - first) / scale, 30)
        )
        exposure[rows] = 1 / (1 + nearer)
    return exposure, neighbours


def coincidence(known: KnownRecords, target: Ints, neighbours: Ints, revealed: Bools) -> Floats:
    """Estimate the coincidence, half from the neighbours and half from the values' frequencies."""
    surprisal = _INDEPENDENCE * (known.surprisal[target] * revealed).sum(axis=1)
    own = known.values[target]
    sharing = np.zeros(len(target))
    for neighbour in neighbours.T:
        sharing += (same(known.values[neighbour], own) | ~revealed).all(axis=1) & (neighbour >= 0)
    prior = np.exp(-np.minimum(surprisal, 200))
    return np.asarray(
        (sharing + _NEIGHBOURS * prior) / ((neighbours >= 0).sum(axis=1) + _NEIGHBOURS)
    )


# A residual below this many standard deviations counts as zero.
_RESOLUTION = 0.05
_LEAST_BLEND = 0.05


def nudged(known: KnownRecords, replies: Replies) -> pd.Series:
    """Score answers in which each value is close to either the query's or the source row's."""
    return _against_neighbours(
        known, replies, lambda rows: _to_either(known, replies, rows).sum(axis=1)
    )


def blended(known: KnownRecords, replies: Replies) -> pd.Series:
    """Score answers whose numbers lie on the line from the query to the source row."""
    profile, categorical = known.profile, known.profile.schema.categorical

    def step(rows: Floats) -> Floats:
        return np.where(categorical, 0.0, np.nan_to_num((rows - replies.points) / profile.spread))

    def residual(rows: Floats) -> Floats:
        towards = step(rows)
        share = (towards * taken).sum(axis=1) / ((towards**2).sum(axis=1) + 1e-12)
        off_line = np.abs(taken / np.clip(share, _LEAST_BLEND, 1)[:, None] - towards)
        return np.asarray(
            np.where(categorical, _to_either(known, replies, rows), off_line).sum(axis=1)
        )

    taken = step(replies.found)
    return _against_neighbours(known, replies, residual)


def _to_either(known: KnownRecords, replies: Replies, rows: Floats) -> Floats:
    distances = known.standardised.distances
    return np.asarray(
        np.minimum(distances(replies.found, rows), distances(replies.found, replies.points))
    )


def _against_neighbours(
    known: KnownRecords, replies: Replies, residual: Callable[[Floats], Floats]
) -> pd.Series:
    neighbours = np.mean(
        [residual(known.values[neighbour]) for neighbour in replies.neighbours.T], axis=0
    )
    own = residual(known.values[replies.target])
    ratios = np.log((neighbours + _RESOLUTION) / (own + _RESOLUTION))
    return replies.best_per_call(ratios).groupby(level=0).mean()
