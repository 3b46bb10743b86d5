"""A classifier together with its decision rule, as every explainer and service sees it."""

import copy
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, redacted
from counterleak.core.parallel import checkpoint, chunks
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import REFUSED, Predictions, ServiceStopped
from counterleak.core.types import Floats, Ints
from counterleak.models.refusals import OrdinaryRows, failing
from counterleak.nets.layers import Differentiable, Layers

# From a frame of features to the probabilities of each class, and to the model's own decisions if
# those are not what the decision rule makes of the probabilities.
Scorer = Callable[[pd.DataFrame], tuple[Floats, Ints | None]]

_ROWS_PER_CALL = 32_768


@dataclass(frozen=True, eq=False, repr=False)
class NetworkWeights:
    """A model that is a network: how rows become its inputs, and those one logit per class."""

    inputs: Callable[[pd.DataFrame], Any]
    network: Layers | Differentiable


class Model:
    """Scores any rows. A row that the classifier cannot take is refused, and spoils no other."""

    def __init__(
        self,
        schema: Schema,
        scorer: Scorer,
        rows: pd.DataFrame,
        rule: Decision,
        *,
        network_weights: NetworkWeights | None = None,
        typed: bool = False,
        listed: Mapping[int, Collection[str]] | None = None,
    ) -> None:
        """`rows` are ones that the classifier should accept, such as its training rows.

        A `typed` scorer is quickest on frames in the dtypes of `rows`. `listed` names the
        categories that the classifier knows, by the position of their column.
        """
        self.schema = schema
        self.rule = rule
        self.network_weights = network_weights
        self._scorer = scorer
        self._dtypes = rows.dtypes.tolist() if typed else None
        self._ordinary = OrdinaryRows.of(schema, rows, listed or {})
        # Shared with the copies that `knowing` makes.
        self._identity = object()

    def knowing(self, rows: pd.DataFrame) -> Self:
        """The same classifier, with `rows` in place of the ones that it was checked on."""
        model = copy.copy(self)
        model._ordinary = OrdinaryRows.of(self.schema, rows, self._ordinary.listed)
        return model

    def decides_like(self, other: "Model") -> bool:
        return self._identity is other._identity and self.rule == other.rule

    def predict(self, rows: pd.DataFrame) -> Predictions:
        classes = np.full(len(rows), REFUSED)
        probabilities = np.full((len(rows), len(self.schema.classes)), np.nan)
        for part in chunks(len(rows), _ROWS_PER_CALL):
            checkpoint()
            batch = rows.iloc[part] if len(rows) > _ROWS_PER_CALL else rows
            try:
                classes[part], probabilities[part] = self._score(batch)
            except InputError:
                if (example := self._ordinary.accepted_example(self._accepts)) is None:
                    raise
                left = self._ordinary.reasons(batch, example, self._accepts) == ""
                self._score_each(rows, part.start + np.flatnonzero(left), classes, probabilities)
        return Predictions(classes, probabilities)

    def predict_encoded(self, profile: Profile, values: Floats) -> Predictions:
        return self.predict(profile.decode(values, self._dtypes))

    def refusals(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, which of its values the classifier cannot take, or an empty string."""
        if (example := self._ordinary.accepted_example(self._accepts)) is None:
            return np.full(len(rows), "", dtype=object)
        return self._ordinary.reasons(rows, example, self._accepts)

    def _score_each(
        self, rows: pd.DataFrame, positions: Ints, classes: Ints, probabilities: Floats
    ) -> None:
        """Fill in the results at `positions`, but for rows whose values fail only together."""

        def score(some: Ints) -> bool:
            checkpoint()
            try:
                classes[some], probabilities[some] = self._score(rows.iloc[some])
            except InputError:
                return False
            return True

        failing(score, positions)

    def _accepts(self, rows: pd.DataFrame) -> bool:
        try:
            self._score(rows)
        except InputError:
            return False
        return True

    def _score(self, rows: pd.DataFrame) -> tuple[Ints, Floats]:
        try:
            probabilities, decided = self._scorer(rows)
        except (MemoryError, ServiceStopped, CancelledError):
            raise
        except Exception as error:
            # The cause stays out of tracebacks too, because it may quote training values.
            raise InputError(f"The model does not fit the data ({redacted(error)}).") from None
        if decided is None:
            decided = self.rule.apply(probabilities, self.schema.classes)
        if (refused := ~np.isfinite(probabilities).all(axis=1) | (decided == REFUSED)).any():
            probabilities = np.where(refused[:, None], np.nan, probabilities)
        return np.where(refused, REFUSED, decided), probabilities
