"""The no-box family: 21 scores that compare a target with released and reference rows.

They were made for synthetic data, and the membership paper turns them on counterfactuals. Higher
means member in each.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import stats

from counterleak.attacks.membership.nobox import distances, learners
from counterleak.attacks.membership.nobox.data import NoBoxData, Norm
from counterleak.attacks.membership.nobox.densities import Densities
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.random import stream
from counterleak.core.types import Floats

_NORMS: tuple[Norm, ...] = (1, 2)
_BY_DISTANCE: dict[str, Callable[[NoBoxData], Floats]] = {
    **{f"dcr_l{norm}": partial(distances.dcr, norm=norm) for norm in _NORMS},
    **{f"dcr_diff_l{norm}": partial(distances.dcr_diff, norm=norm) for norm in _NORMS},
    **{
        f"dpi_l{norm}_k{k}": partial(distances.dpi, norm=norm, k=k)
        for norm in _NORMS
        for k in (5, 10, 15, 20)
    },
    "mc": distances.mc,
}
_BY_DENSITY: dict[str, Callable[[Densities], Floats]] = {
    "domias": Densities.domias,
    **{f"gen_lra_k{k}": partial(Densities.gen_lra, k=k) for k in (1, 5, 10, 20, 50)},
}
_BY_LEARNER = {"classifier": learners.classifier, "logan": learners.logan}

SINGLES = (*_BY_DISTANCE, *_BY_DENSITY, *_BY_LEARNER)
NAMES = (*SINGLES, "ensemble_mean", "ensemble_vote")
# Those that cost one search and no more.
QUICK = tuple(_BY_DISTANCE)

_VOTING_PERCENTILES = np.arange(90, 99)
# The reference rows that an audit's densities rest on.
_MOST_KERNELS = 1_000


def compute(
    piles: NoBoxData, names: Sequence[str], seed: int, most_kernels: int | None = None
) -> dict[str, Floats]:
    """A score does not depend on which others are asked for."""
    densities = Densities(piles, most_kernels)
    scores = {}
    for name in names if set(names) <= set(SINGLES) else SINGLES:
        if name in _BY_DISTANCE:
            scores[name] = _BY_DISTANCE[name](piles)
        elif name in _BY_DENSITY:
            scores[name] = _BY_DENSITY[name](densities)
        else:
            scores[name] = _BY_LEARNER[name](piles, stream(seed, name))
    if not set(names) <= set(SINGLES):
        singles = np.array(list(scores.values()))
        # Ranks, because one score's large values would drown the others in a plain mean.
        scores["ensemble_mean"] = stats.rankdata(singles, axis=1).mean(axis=0) / singles.shape[1]
        bars = np.percentile(singles, _VOTING_PERCENTILES, axis=1, keepdims=True)
        scores["ensemble_vote"] = (singles >= bars).mean(axis=(0, 1))
    return {name: scores[name] for name in names}


def score(
    outsider: Outsider, targets: People, rng: np.random.Generator, names: Sequence[str] = NAMES
) -> dict[str, Floats]:
    rows = (targets.rows, outsider.released, outsider.reference.rows)
    piles = NoBoxData.of_frames(outsider.schema, *rows)
    return compute(piles, names, int(rng.integers(2**31)), _MOST_KERNELS)
