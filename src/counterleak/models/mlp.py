"""The built-in `mlp`: two hidden layers, trained until the loss on held-back rows stops falling."""

from collections.abc import Callable

import numpy as np

from counterleak.core.features import featurise
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints
from counterleak.nets.network import initial_stack

_HIDDEN = (64, 32)
_LEARNING_RATE = 1e-3
_BATCH = 128
_MAX_EPOCHS = 200
_PATIENCE = 5


def fit_mlp(
    profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator
) -> Callable[[Floats], Floats]:
    from counterleak.nets.training import Trainer

    features = featurise(profile, values)
    classes = int(labels.max()) + 1
    held_back, taught = np.split(rng.permutation(len(labels)), [min(len(labels) // 10, 10_000)])
    validation = featurise(profile, values[held_back])
    stack = initial_stack(1, features, (*_HIDDEN, classes), rng)
    trainer = Trainer(stack, features, labels, np.eye(classes)[labels], np.ones(1))

    # An epoch is one pass over the rows, within bounds that suit very small and very large tables.
    shape = (1, int(np.clip(len(taught) // _BATCH, 20, 1_000)), _BATCH)
    best, best_loss, best_epoch = stack.member(0), np.inf, 0
    for epoch in range(_MAX_EPOCHS):
        batches = np.resize(rng.permutation(taught), shape)
        network = trainer.run(batches, _LEARNING_RATE).member(0)
        truth = network.probabilities(validation)[np.arange(len(held_back)), labels[held_back]]
        loss = -np.log(truth + 1e-12).mean()
        if loss < best_loss - 1e-4:
            best, best_loss, best_epoch = network, loss, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return lambda values: best.probabilities(featurise(profile, values))
