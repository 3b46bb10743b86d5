"""The no-box attacks: 21 scores that compare a target with released and reference rows.

They were designed for synthetic data, and the membership paper applies them to counterfactuals. In
each, a higher score suggests a member. This module has the scores from nearest neighbours (DCR and
DCR-Diff by Chen et al., DPI by Ward et al., and MC), the scores from classifiers, and the
ensembles.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from scipy import stats

from counterleak.attacks.membership.nobox.data import NoBoxData, Norm
from counterleak.attacks.membership.nobox.densities import Densities
from counterleak.attacks.outsider import Outsider, People
from counterleak.core.parallel import chunks
from counterleak.core.random import stream
from counterleak.core.types import Floats
from counterleak.nets.layers import Layers, padded_width, to_width

# From this many released rows per reference row, DPI's neighbourhoods often hold no reference row.
_LOPSIDED = 4
# Distances that differ by less than this share are one distance, rounded differently.
_ROUNDING = 1e-9
_CELLS = 1_000_000


def dcr(data: NoBoxData, norm: Norm) -> Floats:
    """Return minus the distance to the closest released row."""
    return -data.near(norm).to_released[:, 0] * (data.scale or 1)


def dcr_diff(data: NoBoxData, norm: Norm) -> Floats:
    """Return how much closer the closest released row is than the closest reference row."""
    near = data.near(norm)
    return (near.to_reference[:, 0] - near.to_released[:, 0]) * (data.scale or 1)


def dpi(data: NoBoxData, norm: Norm, k: int) -> Floats:
    """Return the ratio of released to reference rows among the `k` nearest of both."""
    near = data.near(norm)
    released, reference = near.to_released[:, :k], near.to_reference[:, :k]
    order = np.argsort(np.hstack([released, reference]), axis=1, kind="stable")[:, :k]
    others = (order >= released.shape[1]).sum(axis=1)
    ratio = (order.shape[1] - others) / np.maximum(others, 1)
    if len(data.released) > _LOPSIDED * len(data.reference):
        # Most targets would tie at k. Order those by how far off the first reference row is.
        ratio += np.where(others, 0, 1 - released[:, -1] / np.maximum(reference[:, 0], 1e-300))
    return np.asarray(ratio)


def mc(data: NoBoxData) -> Floats:
    """Return the share of released rows within the median distance to the closest released row."""
    squares = data.near(2).to_released ** 2
    # If most targets are copied, the median is 0, and then the copies themselves count.
    radius = max(float(np.median(squares[:, 0])) * (1 - _ROUNDING), 1e-300)
    within = (squares < radius).sum(axis=1)
    saturated = np.flatnonzero(squares[:, -1] < radius)
    if len(saturated):
        rows, repeats = np.unique(data.released, axis=0, return_counts=True)
        for part in chunks(len(saturated), _CELLS // rows.size):
            distances = data.profile.distances(data.targets[saturated[part], None], rows)
            within[saturated[part]] = ((distances**2).sum(axis=2) < radius) @ repeats
    return np.asarray(within / len(data.released))


_TREES = 40
_STEPS = 400
_BATCH = 128
# The generated rows in each batch. With more, the generator could cancel out the reference rows.
_GENERATED = 16
_HIDDEN = (64, 32)
_NOISE = 16
# Standardised values are clipped here, so that no outlier dominates a batch.
_FURTHEST = 10.0


def classifier(data: NoBoxData, rng: np.random.Generator) -> Floats:
    """Return the probability of being released, from a forest that also saw reference rows."""
    from sklearn.ensemble import RandomForestClassifier

    rows = np.vstack([data.released, data.reference])
    forest = RandomForestClassifier(
        _TREES, class_weight="balanced", n_jobs=-1, random_state=int(rng.integers(2**31))
    )
    forest.fit(rows, np.arange(len(rows)) < len(data.released))
    # Threads add up the trees in any order, and the last bit would then break ties differently.
    return np.asarray(forest.predict_proba(data.targets)[:, 1].round(12))


def logan(data: NoBoxData, rng: np.random.Generator) -> Floats:
    """Return the score of a discriminator that treats reference rows as fakes (Hayes et al.)."""
    from counterleak.nets.logan import train_discriminator

    combined = np.vstack(data.dense[1:])
    centre, spread = combined.mean(axis=0), combined.std(axis=0)
    spread, width = np.where(spread > 0, spread, 1), padded_width(len(centre))
    targets, released, reference = (
        to_width(np.clip((rows - centre) / spread, -_FURTHEST, _FURTHEST), width)
        for rows in data.dense
    )
    discriminator = train_discriminator(
        Layers.initial((_NOISE, *_HIDDEN, len(centre)), "relu", rng).resized(_NOISE, width),
        Layers.initial((len(centre), *_HIDDEN, 1), "relu", rng).resized(width),
        rng.standard_normal((_STEPS, _GENERATED, _NOISE), np.float32),
        rng.choice(released, (_STEPS, _BATCH)),
        rng.choice(reference, (_STEPS, _BATCH - _GENERATED)),
    )
    return np.asarray(discriminator(targets)[:, 0], float)


_NORMS: tuple[Norm, ...] = (1, 2)
_BY_DISTANCE: dict[str, Callable[[NoBoxData], Floats]] = {
    **{f"dcr_l{norm}": partial(dcr, norm=norm) for norm in _NORMS},
    **{f"dcr_diff_l{norm}": partial(dcr_diff, norm=norm) for norm in _NORMS},
    **{
        f"dpi_l{norm}_k{k}": partial(dpi, norm=norm, k=k)
        for norm in _NORMS
        for k in (5, 10, 15, 20)
    },
    "mc": mc,
}
_BY_DENSITY: dict[str, Callable[[Densities], Floats]] = {
    "domias": Densities.domias,
    **{f"gen_lra_k{k}": partial(Densities.gen_lra, k=k) for k in (1, 5, 10, 20, 50)},
}
_BY_LEARNER = {"classifier": classifier, "logan": logan}

SINGLES = (*_BY_DISTANCE, *_BY_DENSITY, *_BY_LEARNER)
NAMES = (*SINGLES, "ensemble_mean", "ensemble_vote")
# The scores that need only a nearest-neighbour search.
QUICK = tuple(_BY_DISTANCE)

_VOTING_PERCENTILES = np.arange(90, 99)
# The most reference rows that an audit uses to estimate a density.
_MOST_KERNELS = 1_000


def compute(
    data: NoBoxData, names: Sequence[str], seed: int, most_kernels: int | None = None
) -> dict[str, Floats]:
    """Return the named scores. A score does not depend on which others are requested."""
    densities = Densities(data, most_kernels)
    scores = {}
    for name in names if set(names) <= set(SINGLES) else SINGLES:
        if name in _BY_DISTANCE:
            scores[name] = _BY_DISTANCE[name](data)
        elif name in _BY_DENSITY:
            scores[name] = _BY_DENSITY[name](densities)
        else:
            scores[name] = _BY_LEARNER[name](data, stream(seed, name))
    if not set(names) <= set(SINGLES):
        singles = np.array(list(scores.values()))
        # Ranks are averaged, because one score's large values would dominate a plain mean.
        scores["ensemble_mean"] = stats.rankdata(singles, axis=1).mean(axis=0) / singles.shape[1]
        bars = np.percentile(singles, _VOTING_PERCENTILES, axis=1, keepdims=True)
        scores["ensemble_vote"] = (singles >= bars).mean(axis=(0, 1))
    return {name: scores[name] for name in names}


def score(
    outsider: Outsider, targets: People, rng: np.random.Generator, names: Sequence[str] = NAMES
) -> dict[str, Floats]:
    """Return the named scores for the targets, from the outsider's released and reference rows."""
    rows = (targets.rows, outsider.released, outsider.reference.rows)
    data = NoBoxData.of_frames(outsider.schema, *rows)
    return compute(data, names, int(rng.integers(2**31)), _MOST_KERNELS)
