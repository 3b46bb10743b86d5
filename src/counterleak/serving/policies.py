"""Policies change what a service tells, and combine with any model and explainer."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np
import pandas as pd
from pydantic import Field

from counterleak.core.service import REFUSED, Answers, Predictions, Service
from counterleak.core.specs import Specified
from counterleak.core.types import Floats


@dataclass(frozen=True)
class Policy(Specified, ABC):
    @abstractmethod
    def apply(self, service: Service) -> Service: ...


@dataclass(frozen=True)
class _OnProbabilities(Policy):
    """Decisions stay as they are."""

    @abstractmethod
    def told(self, seen: Predictions) -> Floats: ...

    def apply(self, service: Service) -> Service:
        return _Retold(service, self)


@dataclass(frozen=True)
class _Retold:
    service: Service
    policy: _OnProbabilities

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self._retold(self.service.predict(rows))

    def explain(self, rows: pd.DataFrame) -> Answers:
        answers = self.service.explain(rows)
        before, after = answers.predictions, answers.counterfactual_predictions
        return Answers(self._retold(before), answers.counterfactuals, self._retold(after))

    def _retold(self, seen: Predictions) -> Predictions:
        told = np.where(seen.classes[:, None] == REFUSED, np.nan, self.policy.told(seen))
        return replace(seen, probabilities=told)


@dataclass(frozen=True)
class Round(_OnProbabilities):
    name = "round"

    decimals: Annotated[int, Field(ge=1, le=6)] = 1

    def told(self, seen: Predictions) -> Floats:
        return seen.probabilities.round(self.decimals)


@dataclass(frozen=True)
class LabelsOnly(_OnProbabilities):
    """Hide the probabilities: all that an outsider can write down is 1 for the decided class."""

    name = "labels-only"

    def told(self, seen: Predictions) -> Floats:
        return np.eye(seen.probabilities.shape[1])[seen.classes]


POLICIES: dict[str, type[Policy]] = {kind.name: kind for kind in (Round, LabelsOnly)}
