"""The only way in which an attack reaches a model or an explainer."""

from dataclasses import dataclass
from typing import Never, Protocol

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.types import Bools, Floats, Ints

REFUSED = -1


@dataclass(frozen=True, eq=False)
class Predictions:
    """Per row: the position of the decided class, and every class's probability.

    A row that the model cannot score has the class `REFUSED` and NaN probabilities.
    """

    classes: Ints
    probabilities: Floats

    def take(self, rows: Ints | Bools | slice) -> "Predictions":
        return Predictions(self.classes[rows], self.probabilities[rows])

    def joined(self, other: "Predictions") -> "Predictions":
        classes = np.append(self.classes, other.classes)
        return Predictions(classes, np.vstack([self.probabilities, other.probabilities]))


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """What explain calls return. `counterfactuals` is indexed by the position of its query."""

    predictions: Predictions
    counterfactuals: pd.DataFrame
    counterfactual_predictions: Predictions
    # Whatever else came back with each counterfactual, such as a score or an ID, in the same order.
    other_columns: pd.DataFrame | None = None

    @property
    def answered(self) -> Ints:
        """For each counterfactual, the position of its query."""
        return self.counterfactuals.index.to_numpy(dtype=int)


class ServiceStopped(Exception):
    """A remote service cannot go on. The message completes "The service ...", and has no value."""


class Service(Protocol):
    def predict(self, rows: pd.DataFrame) -> Predictions: ...

    def explain(self, rows: pd.DataFrame) -> Answers: ...


class NoService:
    """What an outsider has who may make no calls."""

    def predict(self, rows: pd.DataFrame) -> Never:
        raise InputError('Calls to the service need the access "query".')

    explain = predict


class Meter:
    """A service that counts what passes through it. One call is one row sent."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.predict_calls = 0
        self.explain_calls = 0
        self.refused = 0

    def predict(self, rows: pd.DataFrame) -> Predictions:
        self.predict_calls += len(rows)
        predictions = self._service.predict(rows)
        self.refused += int((predictions.classes == REFUSED).sum())
        return predictions

    def explain(self, rows: pd.DataFrame) -> Answers:
        self.explain_calls += len(rows)
        answers = self._service.explain(rows)
        self.refused += int((answers.predictions.classes == REFUSED).sum())
        return answers


@dataclass(frozen=True)
class Calls:
    predict: int
    explain: int
