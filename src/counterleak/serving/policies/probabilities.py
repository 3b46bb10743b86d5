"""Policies that change the probabilities that a service reports, but not its decisions."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Never

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import stats

from counterleak.core.deferred import Deferred
from counterleak.core.random import keyed_uniform
from counterleak.core.service import REFUSED, Answers, Predictions, Reasons, Service
from counterleak.core.types import Floats
from counterleak.explainers import Explanations
from counterleak.serving.policies.base import Keyed, Policy


@dataclass(frozen=True)
class _ProbabilityPolicy(Policy):
    """A policy whose `probabilities` method replaces those of every prediction."""

    @abstractmethod
    def probabilities(
        self, rows: pd.DataFrame, predictions: Predictions, secret: int
    ) -> Floats: ...

    def apply(self, service: Service, secret: int) -> Service:
        return _PolicyService(service, self, secret)


@dataclass(frozen=True)
class _PolicyService:
    """A service whose probabilities pass through a policy."""

    service: Service
    policy: _ProbabilityPolicy
    secret: int = field(repr=False)

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self._reported(rows, self.service.predict(rows))

    def explain(self, rows: pd.DataFrame) -> Answers:
        answers = self.service.explain(rows)
        before, after = answers.predictions, answers.counterfactual_predictions
        return replace(
            answers,
            predictions=self._reported(rows, before),
            counterfactual_predictions=self._reported(answers.counterfactuals, after),
        )

    def _reported(self, rows: pd.DataFrame, predictions: Predictions) -> Predictions:
        reported = self.policy.probabilities(rows, predictions, self.secret)
        refused = predictions.classes[:, None] == REFUSED
        return replace(predictions, probabilities=np.where(refused, np.nan, reported))


@dataclass(frozen=True)
class Round(_ProbabilityPolicy):
    """Round every probability to `decimals` places."""

    name = "round"

    decimals: Annotated[int, Field(ge=1, le=6)] = 1

    def probabilities(self, rows: pd.DataFrame, predictions: Predictions, secret: int) -> Floats:
        return predictions.probabilities.round(self.decimals)


@dataclass(frozen=True)
class LabelsOnly(_ProbabilityPolicy):
    """Hide the probabilities: an outsider sees 1 for the decided class, and 0 for the others."""

    name = "labels-only"
    hides_probabilities = True

    def probabilities(self, rows: pd.DataFrame, predictions: Predictions, secret: int) -> Floats:
        return np.eye(predictions.probabilities.shape[1])[predictions.classes]


@dataclass(frozen=True)
class Laplace(_ProbabilityPolicy, Keyed):
    """Add Laplace noise to the probabilities (Huang et al., 2023).

    The noise is fixed for each row, so repeated queries cannot average it out. The policy is not
    differentially private: the decision is still the true one, and every new row gets a new draw.
    """

    name = "laplace"

    scale: Annotated[float, Field(gt=0, le=10)] = 0.2

    def probabilities(self, rows: pd.DataFrame, predictions: Predictions, secret: int) -> Floats:
        uniform = keyed_uniform(rows, self.secret or secret, predictions.probabilities.shape[1])
        noise = stats.laplace.ppf(uniform, scale=self.scale)
        if noise.shape[1] == 2:
            noise[:, 0] = -noise[:, 1]
        noisy = np.clip(predictions.probabilities + noise, 1e-9, 1)
        return np.asarray(noisy / noisy.sum(axis=1, keepdims=True))


@dataclass(frozen=True)
class _RecordedService:
    """A service that repeats predictions which were made already."""

    predictions: Predictions

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.predictions

    def explain(self, rows: pd.DataFrame) -> Never:
        raise NotImplementedError


def apply_policies(result: Explanations, policies: Sequence[Policy], secret: int) -> Explanations:
    """Return `result` with the probabilities that a service with these policies would report.

    Contributions add up to the score, so a policy that may change probabilities withholds them.
    """
    recorded = _RecordedService(result.predictions)
    service: Service = recorded
    for policy in policies:
        service = policy.apply(service, secret)
    reported = service.predict(result.counterfactuals[list(result.features)])
    if hidden := any(policy.hides_probabilities for policy in policies):
        reported = replace(reported, probabilities=np.full(reported.probabilities.shape, np.nan))
    reasons = result.find_reasons
    if hidden or service is not recorded:
        reasons = Deferred(partial(_without_contributions, reasons))
    return replace(result, predictions=reported, find_reasons=reasons)


def _without_contributions(find_reasons: Callable[[], Reasons]) -> Reasons:
    return find_reasons().without_contributions()
