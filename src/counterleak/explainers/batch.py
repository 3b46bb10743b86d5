"""The inputs of an explanation method: `Training` to learn from, and `Queries` to answer.

Throughout the package, `owner` holds the position of the query that each candidate belongs to.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from counterleak.constraints.compiled import CompiledConstraints
from counterleak.constraints.feasible_set import FeasibleSet
from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import REFUSED, Predictions
from counterleak.core.types import Bools, Floats, Ints
from counterleak.models.model import Model
from counterleak.models.structure.network import FastPredictor
from counterleak.search.walk import Steps


def needs_explaining(schema: Schema, classes: Ints) -> Bools:
    """Return whether each decided class is a decision other than the favourable one."""
    return np.asarray((classes != REFUSED) & (classes != schema.favourable))


def is_wanted(schema: Schema, before: Ints | int, after: Ints) -> Bools:
    """Return whether moving from the class `before` to the class `after` is a counterfactual."""
    if schema.favourable is not None:
        return np.asarray((after == schema.favourable) & (after != before))
    return np.asarray((after != before) & (after != REFUSED))


def ranks_within(owner: Ints) -> Ints:
    """Return each row's rank among the rows of its query, from 0. `owner` must be sorted."""
    return np.asarray(np.arange(len(owner)) - np.searchsorted(owner, owner))


@dataclass(frozen=True, eq=False, repr=False)
class Training:
    """The encoded training rows, as the float matrix `values`, with the model's predictions."""

    model: Model
    # Its schema's favourable class is the wanted one.
    profile: Profile
    compiled: CompiledConstraints
    values: Floats
    predictions: Predictions
    labels: Ints | None
    predict: Callable[[Floats], Predictions]
    rng: np.random.Generator


@dataclass(frozen=True, eq=False, repr=False)
class Queries:
    """Encoded queries, each with the model's prediction and its feasible set."""

    profile: Profile
    feasible_set: FeasibleSet
    predictions: Predictions
    predictor: Model | FastPredictor

    def __len__(self) -> int:
        return len(self.values)

    @property
    def values(self) -> Floats:
        return self.feasible_set.queries

    @property
    def wanted(self) -> Bools:
        """For each query and class, whether that class would be a counterfactual."""
        schema = self.profile.schema
        return is_wanted(schema, self.predictions.classes[:, None], np.arange(len(schema.classes)))

    def take(self, rows: Ints | slice) -> Self:
        return replace(
            self, feasible_set=self.feasible_set.take(rows), predictions=self.predictions.take(rows)
        )

    def predict(self, values: Floats) -> Predictions:
        """Return the model's predictions for encoded rows."""
        return self.predictor.predict_encoded(self.profile, values)

    def predict_steps(self, steps: Steps) -> Predictions:
        if isinstance(self.predictor, FastPredictor):
            return self.predictor.predict_steps(self.profile, steps)
        return self.predict(steps.candidates)

    def flips(self, after: Predictions, owner: Ints) -> Bools:
        """Return whether each prediction in `after` is a wanted class for its query."""
        return is_wanted(self.profile.schema, self.predictions.classes[owner], after.classes)

    def judge(self, candidates: Floats, owner: Ints) -> tuple[Floats, Bools]:
        """Return each candidate's probabilities, and whether it is valid for its query."""
        after = self.predict(candidates)
        valid = self.flips(after, owner)
        if self.feasible_set.compiled.restrictive:
            valid &= self.feasible_set.take(owner).holds(candidates)
        return after.probabilities, valid

    def accepts(self, candidates: Floats, owner: Ints) -> Bools:
        """Return whether each candidate has a wanted class and meets its query's constraints."""
        return self.judge(candidates, owner)[1]
