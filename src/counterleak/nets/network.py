"""A feed-forward ReLU network over numbers and one-hot categories."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from counterleak.core.encoding import Features
from counterleak.core.types import Floats, Ints


class Network(NamedTuple):
    """The weights of one network or, with a leading axis on each array, of a stack of them."""

    # The first layer's rows for the one-hot slots, which are looked up instead of multiplied.
    table: Any
    weights: tuple[Any, ...]
    biases: tuple[Any, ...]

    def logits(self, numbers: Any, looked_up: Any) -> Any:
        """Takes NumPy and JAX arrays alike."""
        hidden = numbers @ self.weights[0] + looked_up + self.biases[0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = (hidden * (hidden > 0)) @ weights + biases
        return hidden

    def probabilities(self, features: Features) -> Floats:
        logits = self.logits(features.numbers, features.one_hot() @ self.table)
        return np.asarray(special.softmax(logits.astype(float), axis=1))

    def member(self, position: int | Ints) -> "Network":
        """One network of a stack, or a smaller stack."""
        return Network(
            self.table[position],
            tuple(weights[position] for weights in self.weights),
            tuple(biases[position] for biases in self.biases),
        )


def initial_stack(
    count: int, features: Features, layers: Sequence[int], rng: np.random.Generator
) -> Network:
    """`count` networks with LeCun-normal weights. The last of `layers` is the number of classes."""

    def normal(rows: int, columns: int, fan_in: int) -> Floats:
        return rng.standard_normal((count, rows, columns), np.float32) / np.float32(fan_in**0.5)

    numbers = features.numbers.shape[1]
    inputs = numbers + features.slots.shape[1]
    later = [normal(a, b, a) for a, b in pairwise(layers)]
    return Network(
        # A category that training never meets should say nothing, so its row starts at zero.
        np.zeros((count, features.width, layers[0]), np.float32),
        (normal(numbers, layers[0], inputs), *later),
        tuple(np.zeros((count, size), np.float32) for size in layers),
    )
