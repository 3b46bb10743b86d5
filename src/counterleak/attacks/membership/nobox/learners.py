"""Scores from a learner that tells released rows from reference rows: a forest, and LOGAN."""

import numpy as np

from counterleak.attacks.membership.nobox.data import NoBoxData
from counterleak.core.types import Floats
from counterleak.nets.layers import Layers, padded_width, to_width

_TREES = 40
_STEPS = 400
_BATCH = 128
# The fakes per batch that the generator makes. With more, it could cancel the reference rows out.
_MADE = 16
_HIDDEN = (64, 32)
_NOISE = 16
# Standardised values are cut off here, so that no outlier drowns a batch.
_FURTHEST = 10.0


def classifier(piles: NoBoxData, rng: np.random.Generator) -> Floats:
    from sklearn.ensemble import RandomForestClassifier

    rows = np.vstack([piles.released, piles.reference])
    forest = RandomForestClassifier(
        _TREES, class_weight="balanced", n_jobs=-1, random_state=int(rng.integers(2**31))
    )
    forest.fit(rows, np.arange(len(rows)) < len(piles.released))
    # Threads add up the trees in any order, and the last bit would then break ties differently.
    return np.asarray(forest.predict_proba(piles.targets)[:, 1].round(12))


def logan(piles: NoBoxData, rng: np.random.Generator) -> Floats:
    """Hayes et al.'s calibrated form: reference rows count as fakes, beside the generator's."""
    from counterleak.nets.logan import train_discriminator

    pooled = np.vstack(piles.dense[1:])
    centre, spread = pooled.mean(axis=0), pooled.std(axis=0)
    spread, width = np.where(spread > 0, spread, 1), padded_width(len(centre))
    targets, released, reference = (
        to_width(np.clip((rows - centre) / spread, -_FURTHEST, _FURTHEST), width)
        for rows in piles.dense
    )
    discriminator = train_discriminator(
        Layers.initial((_NOISE, *_HIDDEN, len(centre)), "relu", rng).resized(_NOISE, width),
        Layers.initial((len(centre), *_HIDDEN, 1), "relu", rng).resized(width),
        rng.standard_normal((_STEPS, _MADE, _NOISE), np.float32),
        rng.choice(released, (_STEPS, _BATCH)),
        rng.choice(reference, (_STEPS, _BATCH - _MADE)),
    )
    return np.asarray(discriminator(targets)[:, 0], float)
