"""What all explainers share: a method only proposes rows, and this module checks them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from counterleak.core.decision import Decision
from counterleak.core.dtypes import cast_like
from counterleak.core.errors import InputError
from counterleak.core.profile import Profile, same
from counterleak.core.schema import Schema
from counterleak.core.service import REFUSED, Predictions
from counterleak.core.tables import as_frame
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.estimators import wrap
from counterleak.models.model import Model
from counterleak.models.signature import as_labels, label_positions


@dataclass(frozen=True, eq=False)
class Explanations:
    # Valid counterfactuals only, with the queries' columns and dtypes, under their query's index.
    counterfactuals: pd.DataFrame
    # For each query that got none, the reason.
    failures: pd.Series


@dataclass(frozen=True, eq=False, repr=False)
class Batch:
    """Encoded rows with the model's predictions for them."""

    profile: Profile
    values: Floats
    predictions: Predictions


def needs_explaining(schema: Schema, classes: Ints) -> Bools:
    return np.asarray((classes != REFUSED) & (classes != schema.favourable))


def is_wanted(schema: Schema, before: Ints | int, after: Ints) -> Bools:
    """Whether moving from the class `before` to the class `after` counts as a counterfactual."""
    if schema.favourable is not None:
        return np.asarray((after == schema.favourable) & (after != before))
    return np.asarray((after != before) & (after != REFUSED))


@dataclass(eq=False)
class Explainer(ABC):
    """The constructor stores settings, `fit` learns from rows, and `explain` answers queries."""

    name: ClassVar[str]

    @abstractmethod
    def _learn(self, rows: Batch, labels: Ints | None) -> None: ...

    @abstractmethod
    def _propose(self, queries: Batch) -> tuple[Floats, Ints]:
        """Encoded candidates, best first for each query, and the position of each one's query."""

    @property
    def is_fitted(self) -> bool:
        return hasattr(self, "_model")

    @property
    def spec(self) -> str:
        """The name and the settings that differ from the defaults, as `--explainer` takes them."""
        changed = [f.name for f in fields(self) if getattr(self, f.name) != f.default]
        settings = ",".join(f"{key}={getattr(self, key)}" for key in changed)
        return f"{self.name}:{settings}" if settings else self.name

    def fit(self, model: Any, X: Any, y: Any = None, *, decision: Decision | None = None) -> Self:
        """Learn from the rows `X` how to explain `model`, a fitted scikit-learn classifier."""
        what = "the training data"
        rows = as_frame(X, what)
        if not isinstance(model, Model):
            model = wrap(model, rows, {}, decision or Decision())
        rows = model.schema.select(rows, what)
        labels = None
        if y is not None:
            labels = label_positions(as_labels(y, len(rows), what), model.schema.classes, what)
        return self.fit_checked(model, rows, labels)

    def fit_checked(self, model: Model, rows: pd.DataFrame, labels: Ints | None) -> Self:
        """`fit`, for rows that match the model's schema and labels given as class positions."""
        self._profile = Profile.of(model.schema, rows)
        self._model = model
        self._learn(Batch(self._profile, self._profile.encode(rows), model.predict(rows)), labels)
        return self

    def explain(self, X: Any) -> Explanations:
        if not self.is_fitted:
            raise InputError(f"This {type(self).__name__} is not fitted; call fit first.")
        schema = self._model.schema
        given = as_frame(X, "the queries", schema.columns)
        queries = schema.select(given, "the queries")
        predictions = self._model.predict(queries)
        asked = np.flatnonzero(needs_explaining(schema, predictions.classes))

        profile = self._profile.extended(queries)
        values = profile.encode(queries)
        subset = Predictions(predictions.classes[asked], predictions.probabilities[asked])
        proposed, owner = self._propose(Batch(profile, values[asked], subset))
        order = np.argsort(owner, kind="stable")
        proposed, owner = proposed[order], asked[owner[order]]

        changed = ~same(proposed, values[owner])
        rows = _overlay(given.iloc[owner], profile.decode(proposed), changed)
        # The model judges each row as the user will get it, after every cast.
        outcome = self._model.predict(rows[list(schema.columns)]).classes
        valid = is_wanted(schema, predictions.classes[owner], outcome)
        failed = np.setdiff1d(np.arange(len(queries)), owner[valid])
        return Explanations(rows[valid], self._reasons(queries.iloc[failed], predictions, failed))

    def _reasons(self, queries: pd.DataFrame, predictions: Predictions, failed: Ints) -> pd.Series:
        classes = predictions.classes[failed]
        reasons = np.full(len(failed), "no row with the wanted outcome was found", dtype=object)
        reasons[classes == self._model.schema.favourable] = "the outcome is already favourable"
        if (refused := classes == REFUSED).any():
            why = self._model.refusals(queries[refused])
            reasons[refused] = np.where(why == "", "the model gave no probabilities", why)
        return pd.Series(reasons, index=queries.index, dtype=str, name="reason")


def _overlay(queries: pd.DataFrame, proposed: pd.DataFrame, changed: Bools) -> pd.DataFrame:
    """The queries with only the changed cells replaced, so the others stay exact to the bit."""
    rows = queries.copy()
    for j, name in enumerate(proposed.columns):
        if changed[:, j].any():
            cells = queries[name].to_numpy(dtype=object, copy=True)
            cells[changed[:, j]] = proposed[name].to_numpy(dtype=object)[changed[:, j]]
            column = pd.DataFrame({name: pd.Series(cells, dtype=object)})
            rows[name] = cast_like(column, queries)[name].array
    return rows
