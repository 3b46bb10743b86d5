"""The built-in networks, trained until the loss on held-back rows stops falling."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterleak.core.encoding import Layout
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints
from counterleak.nets.layers import Layers

_SHALLOW = (64, 32)
# The target model of the extraction paper, section 6.2.1.
_DEEP = (64, 32, 16, 32, 64, 128, 64, 32, 128, 64, 128, 64, 128, 64, 32, 16)
_LEARNING_RATE = 1e-3
_MAX_EPOCHS = 200
_PATIENCE = 5
# Products this small stay in the cache, and on one thread.
_ROWS_AT_ONCE = 384


@dataclass(frozen=True, eq=False, repr=False)
class NetworkClassifier:
    """From encoded rows to the probability of each class."""

    layout: Layout
    layers: Layers

    def __call__(self, values: Floats) -> Floats:
        features = self.layout.features(values)
        return self._probabilities(len(values), lambda part: self.layers(features[part]))

    def after_swaps(self, rows: Floats, others: Floats, row: Ints, column: Ints) -> Floats:
        """For each `row` with one `column` taken from `others`, in time that ignores the width."""
        first, features = self.layers.weights[0], self.layout.features(rows)
        old, old_size = (each[row, column] for each in self.layout.active_inputs(features))
        new, new_size = (
            each[row, column] for each in self.layout.active_inputs(self.layout.features(others))
        )
        with np.errstate(over="ignore", invalid="ignore"):
            sums = features @ first + self.layers.biases[0]

        def logits(part: slice) -> Floats:
            changed = sums.take(row[part], axis=0)
            changed -= first.take(old[part], axis=0) * old_size[part, None]
            changed += first.take(new[part], axis=0) * new_size[part, None]
            return np.asarray(self.layers.after_first(changed))

        return self._probabilities(len(row), logits)

    def _probabilities(self, count: int, logits: Callable[[slice], Floats]) -> Floats:
        # One line per class, because NumPy reduces short rows slowly.
        odds = np.empty((len(self.layers.biases[-1]), count))
        with np.errstate(over="ignore", invalid="ignore"):
            for part in chunks(count, _ROWS_AT_ONCE):
                odds[:, part] = logits(part).T
            odds = np.exp(odds - odds.max(axis=0))
        return np.asarray((odds / odds.sum(axis=0)).T)


def fit_mlp(
    profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator
) -> NetworkClassifier:
    return _fit(_SHALLOW, "relu", Layout(profile), values, labels, rng)


def fit_deep(
    profile: Profile, values: Floats, labels: Ints, rng: np.random.Generator
) -> NetworkClassifier:
    return _fit(_DEEP, "gelu", Layout(profile), values, labels, rng)


def _fit(
    hidden: tuple[int, ...],
    activation: str,
    layout: Layout,
    values: Floats,
    labels: Ints,
    rng: np.random.Generator,
) -> NetworkClassifier:
    from counterleak.nets.fitting import BATCH, ROUND, Fitter

    classes = int(labels.max()) + 1
    order = rng.permutation(len(labels))
    held_back, taught = np.split(order, [np.clip(len(labels) // 10, 1, 10_000)])

    def examples(count: int) -> tuple[Floats, Floats]:
        rows = rng.choice(taught, count)
        return layout.dense(values[rows]), np.eye(classes)[labels[rows]]

    layers = Layers.initial((layout.size, *hidden, classes), activation, rng)
    # A category that training never meets should say nothing, so its weights start at zero.
    unmet = layout.first_slot + layout.starts + layout.known
    layers.weights[0][np.concatenate([unmet, unmet + 1])] = 0
    # Small outputs at first, so that early stopping never keeps a confident guess.
    layers.weights[-1][:] *= 0.1
    fitter = Fitter(layers, "cross-entropy", examples)
    # An epoch is one pass over the rows, within bounds that suit very small and very large tables.
    rates = np.full(ROUND * np.clip(len(taught) // (ROUND * BATCH), 1, 50), _LEARNING_RATE)
    best, best_loss, best_epoch = NetworkClassifier(layout, layers), np.inf, 0
    for epoch in range(_MAX_EPOCHS):
        network = NetworkClassifier(layout, fitter.run(rates))
        truth = network(values[held_back])[np.arange(len(held_back)), labels[held_back]]
        loss = -np.log(truth + 1e-12).mean()
        if loss < best_loss - 1e-4:
            best, best_loss, best_epoch = network, loss, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best
