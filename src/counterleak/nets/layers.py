"""A dense network that is evaluated and differentiated in NumPy, and that JAX can trace."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np

from counterleak.core.types import Floats

# From the gradient at a function's outputs to the gradient at its inputs, row by row.
Backward = Callable[[Floats], Floats]
# A function of rows that also returns its backward pass.
Differentiable = Callable[[Floats], tuple[Floats, Backward]]

# Widths are padded to a multiple of this, so that similar tables share one compiled program.
_WIDTH_STEP = 32


def _gate(x: Any, xp: Any) -> Any:
    # The tanh form of the normal distribution function, which vectorises where erf does not.
    return 0.5 + 0.5 * xp.tanh(x * (0.7978845608 + 0.0356774081 * x * x))


def _gelu_slope(x: Floats) -> Floats:
    gate = _gate(x, np)
    return np.asarray(gate + 2 * x * gate * (1 - gate) * (0.7978845608 + 0.1070322243 * x * x))


# Each activation, given its array library, and its derivative. The names are scikit-learn's.
ACTIVATIONS: dict[str, tuple[Callable[[Any, Any], Any], Callable[[Floats], Any]]] = {
    "relu": (lambda x, xp: xp.maximum(x, 0), lambda x: x > 0),
    "gelu": (lambda x, xp: x * _gate(x, xp), _gelu_slope),
    "tanh": (lambda x, xp: xp.tanh(x), lambda x: 1 - np.tanh(x) ** 2),
    "logistic": (lambda x, xp: 0.5 + xp.tanh(x / 2) / 2, lambda x: (1 - np.tanh(x / 2) ** 2) / 4),
    "identity": (lambda x, xp: x, lambda x: 1),
}


@dataclass(frozen=True, eq=False, repr=False)
class Layers:
    """The weight matrices and bias vectors of a dense network, from input to output."""

    weights: tuple[Any, ...]
    biases: tuple[Any, ...]
    # Applied between layers, and not to the output.
    activation: str = "relu"

    @classmethod
    def initial(cls, sizes: Sequence[int], activation: str, rng: np.random.Generator) -> Self:
        """Return a network with He-normal weights and the given layer sizes."""
        weights = [
            rng.standard_normal((a, b), np.float32) * np.float32((2 / a) ** 0.5)
            for a, b in pairwise(sizes)
        ]
        return cls(tuple(weights), tuple(np.zeros(b, np.float32) for b in sizes[1:]), activation)

    @classmethod
    def classifier(
        cls, weights: Sequence[Floats], biases: Sequence[Floats], activation: str = "relu"
    ) -> Self:
        """Return a network with one logit per class, expanding a single binary logit into two."""
        weights, biases = ([np.asarray(a, np.float32) for a in part] for part in (weights, biases))
        if weights[-1].shape[1] == 1:
            weights[-1], biases[-1] = (
                np.pad(weights[-1], ((0, 0), (1, 0))),
                np.pad(biases[-1], (1, 0)),
            )
        return cls(tuple(weights), tuple(biases), activation)

    def __call__(self, inputs: Any, xp: Any = np) -> Any:
        """Return the outputs. `inputs` must support `@`, and `xp` is its array library."""
        hidden = inputs @ self.weights[0]
        hidden += self.biases[0]
        return self.after_first(hidden, xp)

    def after_first(self, hidden: Any, xp: Any = np) -> Any:
        """Return the outputs, given the first layer's pre-activations."""
        activate = ACTIVATIONS[self.activation][0]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            hidden = activate(hidden, xp) @ weights
            hidden += biases
        return hidden

    def with_backward(self, inputs: Floats) -> tuple[Floats, Backward]:
        """Return the outputs, and the function that backpropagates a gradient to the inputs."""
        activate, slope = ACTIVATIONS[self.activation]
        sums = [inputs @ self.weights[0] + self.biases[0]]
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            sums.append(activate(sums[-1], np) @ weights + biases)

        def backward(gradient: Floats) -> Floats:
            for weights, before in zip(self.weights[:0:-1], sums[-2::-1], strict=True):
                gradient = (gradient @ weights.T) * slope(before)
            return np.asarray(gradient @ self.weights[0].T)

        return sums[-1], backward

    def with_first(self, weights: Floats, biases: Floats) -> Self:
        return replace(
            self, weights=(weights, *self.weights[1:]), biases=(biases, *self.biases[1:])
        )

    def resized(self, inputs: int, outputs: int | None = None) -> Self:
        """Return the same network with inputs and outputs cut off, or padded with zeros."""
        weights, biases = list(self.weights), list(self.biases)
        weights[0] = to_width(weights[0].T, inputs).T.copy()
        if outputs is not None:
            weights[-1], biases[-1] = to_width(weights[-1], outputs), to_width(biases[-1], outputs)
        return replace(self, weights=tuple(weights), biases=tuple(biases))


def padded_width(width: int) -> int:
    return -(-width // _WIDTH_STEP) * _WIDTH_STEP


def to_width(array: Floats, width: int) -> Floats:
    """Return `array` in single precision, with its last axis cut or padded with zeros."""
    resized = np.zeros((*array.shape[:-1], width), np.float32)
    resized[..., : array.shape[-1]] = array[..., :width]
    return resized
