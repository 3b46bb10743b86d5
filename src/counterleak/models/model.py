"""A classifier together with its decision rule, as every explainer and service sees it."""

import copy
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.errors import InputError, redacted
from counterleak.core.jobs import checkpoint, chunks
from counterleak.core.profile import UNSEEN, Profile
from counterleak.core.schema import Schema
from counterleak.core.service import REFUSED, Predictions, ServiceStopped
from counterleak.core.types import Bools, Floats, Ints
from counterleak.nets.layers import Differentiable, Layers

# From a frame of features to the probabilities of each class, and to the model's own decisions if
# those are not what the decision rule makes of the probabilities.
Scorer = Callable[[pd.DataFrame], tuple[Floats, Ints | None]]

_ROWS_PER_CALL = 32_768


@dataclass(frozen=True, eq=False, repr=False)
class Anatomy:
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
        anatomy: Anatomy | None = None,
        typed: bool = False,
    ) -> None:
        """`rows` are ones that the classifier should accept, such as its training rows.

        A `typed` scorer is quickest on frames in the dtypes of `rows`.
        """
        self.schema = schema
        self.rule = rule
        self.anatomy = anatomy
        self._scorer = scorer
        self._dtypes = rows.dtypes.tolist() if typed else None
        self._profile = Profile.of(schema, rows)
        self._ordinary_row = self._profile.encode(rows.iloc[:1])

    def knowing(self, rows: pd.DataFrame) -> Self:
        """The same classifier, with `rows` in place of the ones that it was checked on."""
        model = copy.copy(self)
        model._profile = Profile.of(self.schema, rows)
        model._ordinary_row = model._profile.encode(rows.iloc[:1])
        return model

    def decides_like(self, other: "Model") -> bool:
        return self._scorer is other._scorer and self.rule == other.rule

    def predict(self, rows: pd.DataFrame) -> Predictions:
        classes = np.full(len(rows), REFUSED)
        probabilities = np.full((len(rows), len(self.schema.classes)), np.nan)
        for part in chunks(len(rows), _ROWS_PER_CALL):
            checkpoint()
            accepted = np.arange(part.start, part.stop)
            try:
                scored = self._score(rows.iloc[part] if len(rows) > _ROWS_PER_CALL else rows)
            except InputError:
                accepted = accepted[self.refusals(rows.iloc[part]) == ""]
                if not len(accepted):
                    continue
                scored = self._score(rows.iloc[accepted])
            classes[accepted], probabilities[accepted] = scored
        return Predictions(classes, probabilities)

    def predict_encoded(self, profile: Profile, values: Floats) -> Predictions:
        return self.predict(profile.decode(values, self._dtypes))

    def refusals(self, rows: pd.DataFrame) -> np.ndarray:
        """For each row, why the classifier cannot take it, or an empty string.

        Each kind of unusual value is tried alone, in an otherwise ordinary row.
        """
        profile = self._profile.extended(rows)
        values = profile.encode(rows)
        reasons = np.full(len(rows), "", dtype=object)
        for j, what, unusual in self._oddities(self._profile.encode(rows)):
            if unusual.any():
                suspects = np.unique(values[unusual, j])
                trial = self._ordinary_row.repeat(len(suspects), axis=0)
                trial[:, j] = suspects
                if not self._accepts(profile.decode(trial)):
                    column = self.schema.columns[j]
                    reasons[unusual] = f"the model does not accept {what} in column {column!r}"
        return reasons

    def _oddities(self, values: Floats) -> Iterator[tuple[int, str, Bools]]:
        for j, column in enumerate(values.T):
            yield j, "a missing value", np.isnan(column)
            if self.schema.categorical[j]:
                yield j, "a category that training lacks", column == UNSEEN
            else:
                yield j, "a value below the training range", column < self._profile.low[j]
                yield j, "a value above the training range", column > self._profile.high[j]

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
        return np.where(np.isfinite(probabilities).all(axis=1), decided, REFUSED), probabilities
