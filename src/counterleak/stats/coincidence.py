"""Tests of whether released data matches real data more often than by coincidence.

They estimate the rate of coincidences from the data itself, and not by comparing members with
non-members. They therefore keep their power with a small holdout, and stay valid when the holdout
has drifted. A "stranger" is a real row that is matched against other people's rows, to show how
good a match arises by chance.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from counterleak.core.types import Bools, Floats, Ints

# Only matches better than this share of strangers' best matches are counted.
_TAIL = 0.98
# A generator that favours common rows meets real ones more often than a stranger does.
_MARGIN = 3
# Each test looks at nested sets of matches, and reports the least p-value times this.
_LOOKS = 3
# The number of coincidences to allow for even if the strangers show none, since a table may have a
# rare duplicate.
_UNSEEN, _MOST_UNSEEN = 0.5, 0.4
# Matches on the other side count as further signs of coincidence, up to this many.
MOST_ON_OTHER_SIDE = 5


class Excess(NamedTuple):
    """The p-value of the matches on one side, and the number of people matched."""

    p_value: float = 1.0
    people: int = 0
    # Whether the best match is one that the strangers give no reason to expect.
    unexplained: bool = False
    # The columns that the matches are in, where the test is of single columns.
    columns: tuple[str, ...] = ()


def beyond_strangers(
    scores: Floats,
    other_side: Floats,
    strangers: Floats,
    rows: int,
    share: float,
    least_scale: float,
) -> Excess:
    """Test whether more people are matched well than `rows` rows of strangers would match.

    `scores` holds the best match of each person on the side under test, which has this `share` of
    all people, and `other_side` those of the others. `strangers` holds the best match that each of
    some real rows has among the other people. Its upper tail is extended by an exponential
    distribution (peaks over a threshold), whose scale is at least `least_scale`.
    """
    finite = strangers[np.isfinite(strangers)]
    if not len(finite) or not 0 < share < 1:
        return Excess()
    threshold = float(np.quantile(finite, _TAIL))
    best = np.sort(scores[scores > threshold])[::-1] - threshold
    if not len(best):
        return Excess()
    above = finite[finite > threshold] - threshold
    scale = max(float(np.median(above)) / np.log(2) if len(above) else 0.0, least_scale)

    def about_as_good(others: Floats) -> Floats:
        return np.asarray(len(others) - np.searchsorted(np.sort(others) - threshold, 0.75 * best))

    rate = np.maximum(
        about_as_good(strangers) / len(strangers), (1 - _TAIL) * np.exp(-best / scale)
    )
    expected = _MARGIN * rows * share * rate
    expected += np.minimum(about_as_good(other_side), MOST_ON_OTHER_SIDE) * share / (1 - share)
    unseen = _UNSEEN * rows * share / len(strangers)
    allowed = expected + max(min(unseen, _MOST_UNSEEN), unseen / 4)
    p_values = stats.poisson.sf(np.arange(len(best)), allowed)
    last = len(best) - 1 - int(p_values[::-1].argmin())
    return Excess(min(_LOOKS * float(p_values[last]), 1.0), last + 1, bool(expected[0] < 0.01))


def beyond_chances(is_hit: Bools, chances: Floats) -> Excess:
    """Test whether trials with small chances succeeded more often than those chances allow."""
    order = np.argsort(chances, kind="stable")
    is_hit, chances = is_hit[order], chances[order]
    if not is_hit.any():
        return Excess()
    # Each hit is judged together with all the trials that were no likelier than it.
    trials = np.searchsorted(chances, chances[is_hit], side="right")
    hits, expected = is_hit.cumsum()[trials - 1], chances.cumsum()[trials - 1]
    # A binomial with the mean chance has a heavier tail than the trials' own sum (Hoeffding, 1956).
    p_values = stats.binom.sf(hits - 1, trials, np.minimum(expected / trials, 1))
    looks = min(_LOOKS, len(np.unique(trials)))
    return Excess(min(looks * float(p_values.min()), 1.0), int(is_hit.sum()))


def duplicate_chances(codes: Ints, chosen: Ints, rng: np.random.Generator) -> Floats:
    """Estimate the chance that each chosen row had a duplicate, in a table of distinct rows.

    Dropping duplicates leaves the rows that differ in one column only. Each column's share of those
    should be to the duplicates as the column's other values are to the row's own.
    """
    keys = [rng.integers(2**63, size=cells.max() + 1, dtype=np.uint64) for cells in codes.T]
    whole = sum(key[cells] for key, cells in zip(keys, codes.T, strict=True))
    neighbours, odds = np.zeros((2, len(chosen)))
    for key, cells in zip(keys, codes.T, strict=True):
        rest = pd.Series(whole - key[cells])
        own = rest.iloc[chosen]
        neighbours += own.map(rest[rest.isin(own)].value_counts()).to_numpy() - 1
        odds += len(cells) / np.bincount(cells)[cells[chosen]] - 1
    return np.asarray(-np.expm1(-neighbours / np.maximum(odds, 1e-12)))
