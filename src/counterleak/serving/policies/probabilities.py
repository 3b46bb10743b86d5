"""Policies that change the probabilities which a service tells, and not its decisions."""

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import stats

from counterleak.core.random import keyed_uniform
from counterleak.core.service import REFUSED, Answers, Predictions, Service
from counterleak.core.types import Floats
from counterleak.serving.policies.base import Keyed, Policy


@dataclass(frozen=True)
class _OnProbabilities(Policy):
    @abstractmethod
    def told(self, rows: pd.DataFrame, seen: Predictions, secret: int) -> Floats: ...

    def apply(self, service: Service, secret: int) -> Service:
        return _Retold(service, self, secret)


@dataclass(frozen=True)
class _Retold:
    service: Service
    policy: _OnProbabilities
    secret: int = field(repr=False)

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self._retold(rows, self.service.predict(rows))

    def explain(self, rows: pd.DataFrame) -> Answers:
        answers = self.service.explain(rows)
        before, after = answers.predictions, answers.counterfactual_predictions
        return replace(
            answers,
            predictions=self._retold(rows, before),
            counterfactual_predictions=self._retold(answers.counterfactuals, after),
        )

    def _retold(self, rows: pd.DataFrame, seen: Predictions) -> Predictions:
        told = self.policy.told(rows, seen, self.secret)
        told = np.where(seen.classes[:, None] == REFUSED, np.nan, told)
        return replace(seen, probabilities=told)


@dataclass(frozen=True)
class Round(_OnProbabilities):
    name = "round"

    decimals: Annotated[int, Field(ge=1, le=6)] = 1

    def told(self, rows: pd.DataFrame, seen: Predictions, secret: int) -> Floats:
        return seen.probabilities.round(self.decimals)


@dataclass(frozen=True)
class LabelsOnly(_OnProbabilities):
    """Hide the probabilities: all that an outsider can write down is 1 for the decided class."""

    name = "labels-only"

    def told(self, rows: pd.DataFrame, seen: Predictions, secret: int) -> Floats:
        return np.eye(seen.probabilities.shape[1])[seen.classes]


@dataclass(frozen=True)
class Laplace(_OnProbabilities, Keyed):
    """Laplace noise on the score (Huang et al., 2023), fixed per row so that it cannot be averaged.

    It has no epsilon here: the decision is still the true one, and every new row is a new draw.
    """

    name = "laplace"

    scale: Annotated[float, Field(gt=0, le=10)] = 0.2

    def told(self, rows: pd.DataFrame, seen: Predictions, secret: int) -> Floats:
        uniform = keyed_uniform(rows, self.secret or secret, seen.probabilities.shape[1])
        noise = stats.laplace.ppf(uniform, scale=self.scale)
        if noise.shape[1] == 2:
            noise[:, 0] = -noise[:, 1]
        noisy = np.clip(seen.probabilities + noise, 1e-9, 1)
        return np.asarray(noisy / noisy.sum(axis=1, keepdims=True))
