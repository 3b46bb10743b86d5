"""The built-in networks, which are trained with early stopping on a validation split."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from counterleak.core.encoding import Layout
from counterleak.core.parallel import chunks
from counterleak.core.profile import Profile
from counterleak.core.types import Floats, Ints
from counterleak.nets.layers import Layers

SHALLOW = (64, 32)
# The target model of the extraction paper, section 6.2.1.
DEEP = (64, 32, 16, 32, 64, 128, 64, 32, 128, 64, 128, 64, 128, 64, 32, 16)
_LEARNING_RATE = 1e-3
_MAX_EPOCHS = 200
_PATIENCE = 5
# Products this small stay in the cache, and on one thread.
_ROWS_AT_ONCE = 384


@dataclass(frozen=True, eq=False, repr=False)
class NetworkClassifier:
    """A network that maps encoded rows to the probability of each class."""

    layout: Layout
    layers: Layers

    def __call__(self, values: Floats) -> Floats:
        features = self.layout.features(values)
        return self._probabilities(len(values), lambda part: self.layers(features[part]))

    def after_swaps(self, rows: Floats, others: Floats, row: Ints, column: Ints) -> Floats:
        """Predict each `row` with one `column` taken from `others`, by updating the first layer."""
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


def fit_network(
    hidden: tuple[int, ...],
    activation: str,
    profile: Profile,
    values: Floats,
    labels: Ints,
    rng: np.random.Generator,
) -> NetworkClassifier:
    """Train a network with these hidden layers, keeping its best epoch on the validation set."""
    from counterleak.nets.fitting import BATCH, ROUND, Fitter

    layout, classes = Layout(profile), int(labels.max()) + 1
    order = rng.permutation(len(labels))
    validation, fitted = np.split(order, [np.clip(len(labels) // 10, 1, 10_000)])

    def examples(count: int) -> tuple[Floats, Floats]:
        rows = rng.choice(fitted, count)
        return layout.dense(values[rows]), np.eye(classes)[labels[rows]]

    layers = Layers.initial((layout.size, *hidden, classes), activation, rng)
    # A category that never occurs in training should have no effect, so its weights start at zero.
    unseen = layout.first_slot + layout.starts + layout.known
    layers.weights[0][np.concatenate([unseen, unseen + 1])] = 0
    # Small outputs at first, so that early stopping never keeps a confident guess.
    layers.weights[-1][:] *= 0.1
    fitter = Fitter(layers, "cross-entropy", examples)
    # An epoch is one pass over the rows, within bounds that suit very small and very large tables.
    rates = np.full(ROUND * np.clip(len(fitted) // (ROUND * BATCH), 1, 50), _LEARNING_RATE)
    best, best_loss, best_epoch = NetworkClassifier(layout, layers), np.inf, 0
    for epoch in range(_MAX_EPOCHS):
        network = NetworkClassifier(layout, fitter.run(rates))
        truth = network(values[validation])[np.arange(len(validation)), labels[validation]]
        loss = -np.log(truth + 1e-12).mean()
        if loss < best_loss - 1e-4:
            best, best_loss, best_epoch = network, loss, epoch
        elif epoch - best_epoch >= _PATIENCE:
            break
    return best
