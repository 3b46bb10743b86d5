"""Weigh answers that only resemble the target, from explainers that nudge or blend what they copy.

Each score takes a view of what the explainer did with its neighbour. It then compares how much of
an answer is left unexplained if the neighbour was the target, and if it was one of the rivals.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd

from counterleak.attacks.membership.probe.evidence import Replies
from counterleak.attacks.membership.probe.known_records import KnownRecords
from counterleak.core.types import Floats

# In standard deviations: a residual below this is as good as none.
_RESOLUTION = 0.05
_LEAST_BLEND = 0.05


def nudged(known_records: KnownRecords, replies: Replies) -> pd.Series:
    """Each value is about the query's, or about the neighbour's."""
    return _against_rivals(
        known_records, replies, lambda rows: _to_either(known_records, replies, rows).sum(axis=1)
    )


def blended(known_records: KnownRecords, replies: Replies) -> pd.Series:
    """The numbers lie part of the way from the query to the neighbour."""
    profile, categorical = known_records.profile, known_records.profile.schema.categorical

    def step(rows: Floats) -> Floats:
        return np.where(categorical, 0.0, np.nan_to_num((rows - replies.points) / profile.spread))

    def residual(rows: Floats) -> Floats:
        towards = step(rows)
        share = (towards * taken).sum(axis=1) / ((towards**2).sum(axis=1) + 1e-12)
        off_line = np.abs(taken / np.clip(share, _LEAST_BLEND, 1)[:, None] - towards)
        return np.asarray(
            np.where(categorical, _to_either(known_records, replies, rows), off_line).sum(axis=1)
        )

    taken = step(replies.found)
    return _against_rivals(known_records, replies, residual)


def _to_either(known_records: KnownRecords, replies: Replies, rows: Floats) -> Floats:
    gaps = known_records.standardised.distances
    return np.asarray(np.minimum(gaps(replies.found, rows), gaps(replies.found, replies.points)))


def _against_rivals(
    known_records: KnownRecords, replies: Replies, residual: Callable[[Floats], Floats]
) -> pd.Series:
    rivals = np.mean([residual(known_records.values[rival]) for rival in replies.rivals.T], axis=0)
    own = residual(known_records.values[replies.target])
    ratios = np.log((rivals + _RESOLUTION) / (own + _RESOLUTION))
    return replies.best_per_call(ratios).groupby(level=0).mean()
