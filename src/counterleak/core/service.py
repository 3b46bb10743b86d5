"""Define a service, which is the only way for an attack to reach a model or an explainer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Never, Protocol

import numpy as np
import pandas as pd

from counterleak.core.errors import InputError
from counterleak.core.types import Bools, Floats, Ints

REFUSED = -1


@dataclass(frozen=True, eq=False)
class Predictions:
    """The decisions and probabilities for a batch of rows.

    Attributes
    ----------
    classes : ndarray of shape (n_rows,)
        The position of each decided class in `schema.classes`, or -1 (`REFUSED`) for a row that
        the model cannot score.
    probabilities : ndarray of shape (n_rows, n_classes)
        The probability of each class, or NaN for a refused row.

    Examples
    --------
    >>> predictions = Predictions(np.array([1, 0]), np.array([[0.2, 0.8], [0.9, 0.1]]))
    >>> predictions.take(predictions.classes == 1).probabilities.tolist()
    [[0.2, 0.8]]
    """

    classes: Ints
    probabilities: Floats

    def take(self, rows: Ints | Bools | slice) -> "Predictions":
        """Return the predictions for `rows`, given as positions, a mask or a slice."""
        return Predictions(self.classes[rows], self.probabilities[rows])

    def joined(self, other: "Predictions") -> "Predictions":
        """Return these predictions followed by those of `other`."""
        classes = np.append(self.classes, other.classes)
        return Predictions(classes, np.vstack([self.probabilities, other.probabilities]))


@dataclass(frozen=True, eq=False, repr=False)
class Reasons:
    """The principal reasons of a batch of queries, ordered by query and then by rank.

    Attributes
    ----------
    queries : ndarray of int
        The position of each reason's query.
    features, values : ndarray of object
        The feature that each reason names, and the query's own value of it.
    contributions : ndarray of float or None
        Each feature's contribution to the score, or None if they are withheld.
    """

    queries: Ints
    features: np.ndarray
    values: np.ndarray
    contributions: Floats | None = None

    @property
    def ranks(self) -> Ints:
        """Each reason's rank among those of its query, from 1."""
        return np.arange(1, len(self.queries) + 1) - self.queries.searchsorted(self.queries)

    def without_contributions(self) -> "Reasons":
        """Return the same reasons, with the contributions withheld."""
        return Reasons(self.queries, self.features, self.values)

    def to_frame(self) -> pd.DataFrame:
        """Return rank, feature, value and contribution, indexed by the position of the query."""
        named = {"feature": self.features, "value": self.values}
        table = pd.DataFrame(named, self.queries, dtype=object)
        table.insert(0, "rank", self.ranks)
        table["contribution"] = np.nan if self.contributions is None else self.contributions
        return table


@dataclass(frozen=True, eq=False, repr=False)
class Answers:
    """The result of a call to a service's `explain`.

    Attributes
    ----------
    predictions : Predictions
        The predictions for the queries.
    counterfactuals : DataFrame
        The counterfactuals, indexed by the position of their query.
    counterfactual_predictions : Predictions
        The predictions for the counterfactuals, in the same order.
    other_columns : DataFrame or None
        Anything else that came with each counterfactual, such as a score or an ID.
    find_reasons : callable or None
        Returns `principal_reasons`. It is called only if they are read.
    principal_reasons : Reasons or None
        Each query's principal reasons, or None if the service gives none. A service withholds the
        contributions, because they add up to the score and reveal a linear model's weights.
    """

    predictions: Predictions
    counterfactuals: pd.DataFrame
    counterfactual_predictions: Predictions
    other_columns: pd.DataFrame | None = None
    find_reasons: Callable[[], Reasons] | None = None

    @cached_property
    def principal_reasons(self) -> Reasons | None:
        """Each query's principal reasons, or None if the service gives none."""
        return self.find_reasons() if self.find_reasons else None

    @property
    def answered(self) -> Ints:
        """For each counterfactual, the position of its query."""
        return self.counterfactuals.index.to_numpy(dtype=int)


class ServiceStopped(Exception):
    """A remote service cannot go on. The message completes "The service ..." and quotes no data."""


class Service(Protocol):
    """A model and its explainer as an outsider calls them. Each row sent is one call."""

    def predict(self, rows: pd.DataFrame) -> Predictions:
        """Score rows.

        Parameters
        ----------
        rows : DataFrame
            The rows, with the schema's columns in order.

        Returns
        -------
        Predictions
            One decision and one line of probabilities per row.
        """

    def explain(self, rows: pd.DataFrame) -> Answers:
        """Score rows, and find counterfactuals for those that need explaining.

        Parameters
        ----------
        rows : DataFrame
            The queries, with the schema's columns in order.

        Returns
        -------
        Answers
            The predictions, and any number of counterfactuals per query.
        """


class NoService:
    """The service of an outsider who may make no calls. Every call raises an error."""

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
