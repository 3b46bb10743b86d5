"""Apply policies to the probabilities in the result of `explain`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Never

import numpy as np
import pandas as pd

from counterleak.core.service import Predictions, Service
from counterleak.explainers import Explanations
from counterleak.serving.policies.base import Policy


@dataclass(frozen=True)
class _RecordedService:
    """A service that repeats predictions which were made already."""

    predictions: Predictions

    def predict(self, rows: pd.DataFrame) -> Predictions:
        return self.predictions

    def explain(self, rows: pd.DataFrame) -> Never:
        raise NotImplementedError


def under_policies(result: Explanations, policies: Sequence[Policy], secret: int) -> Explanations:
    """Return `result` with the probabilities that a service with these policies would report."""
    service: Service = _RecordedService(result.predictions)
    for policy in policies:
        service = policy.apply(service, secret)
    reported = service.predict(result.counterfactuals[list(result.features)])
    if any(policy.hides_probabilities for policy in policies):
        reported = replace(reported, probabilities=np.full(reported.probabilities.shape, np.nan))
    return replace(result, predictions=reported)
