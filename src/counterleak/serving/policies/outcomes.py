"""Apply the policies on probabilities to the outcomes that explanations state."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Never

import numpy as np
import pandas as pd

from counterleak.core.service import Predictions, Service
from counterleak.explainers import Explanations
from counterleak.serving.policies.base import Policy
from counterleak.serving.policies.probabilities import LabelsOnly


@dataclass(frozen=True)
class _Recorded:
    """A service that repeats predictions which were made already."""

    predictions: Predictions

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.predictions

    def explain(self, rows: pd.DataFrame) -> Never:
        raise NotImplementedError


def under_policies(result: Explanations, policies: Sequence[Policy], secret: int) -> Explanations:
    """Return `result` with the probabilities that a service with these policies would tell."""
    service: Service = _Recorded(result.predictions)
    for policy in policies:
        service = policy.apply(service, secret)
    told = service.predict(result.counterfactuals[list(result.features)])
    if any(isinstance(policy, LabelsOnly) for policy in policies):
        told = replace(told, probabilities=np.full(told.probabilities.shape, np.nan))
    return replace(result, predictions=told)
