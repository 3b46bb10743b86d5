"""Scores from a learner that tells released rows from reference rows: a forest, and LOGAN."""

import numpy as np

from counterleak.core.features import Features
from counterleak.core.types import Floats
from counterleak.membership.nobox.piles import Piles
from counterleak.nets.network import Network, initial_stack

_TREES = 40
_STEPS = 400
_BATCH = 128
# The fakes per batch that the generator makes. With more, it could cancel the reference rows out.
_MADE = 16
_HIDDEN = (64, 32)
_NOISE = 16
# Standardised values are cut off here, so that no outlier drowns a batch.
_FURTHEST = 10.0


def classifier(piles: Piles, rng: np.random.Generator) -> Floats:
    from sklearn.ensemble import RandomForestClassifier

    rows = np.vstack([piles.released, piles.reference])
    forest = RandomForestClassifier(
        _TREES, class_weight="balanced", n_jobs=-1, random_state=int(rng.integers(2**31))
    )
    forest.fit(rows, np.arange(len(rows)) < len(piles.released))
    # Threads add up the trees in any order, and the last bit would then break ties differently.
    return np.asarray(forest.predict_proba(piles.targets)[:, 1].round(12))


def logan(piles: Piles, rng: np.random.Generator) -> Floats:
    """Hayes et al.'s calibrated form: reference rows count as fakes, beside the generator's."""
    from counterleak.nets.duel import train_discriminator

    pooled = np.vstack(piles.dense[1:])
    centre, spread = pooled.mean(axis=0), pooled.std(axis=0)
    targets, released, reference = (
        np.clip((rows - centre) / np.where(spread > 0, spread, 1), -_FURTHEST, _FURTHEST).astype(
            np.float32
        )
        for rows in piles.dense
    )
    noise = rng.standard_normal((_STEPS, _MADE, _NOISE), np.float32)

    def network(inputs: Floats, outputs: int) -> Network:
        features = Features(inputs, np.empty((len(inputs), 0), np.int32), 0)
        return initial_stack(1, features, (*_HIDDEN, outputs), rng).member(0)

    discriminator = train_discriminator(
        network(noise[0], released.shape[1]),
        network(released, 1),
        noise,
        rng.choice(released, (_STEPS, _BATCH)),
        rng.choice(reference, (_STEPS, _BATCH - _MADE)),
    )
    return np.asarray(discriminator.logits(targets, 0.0)[:, 0], float)
