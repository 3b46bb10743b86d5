"""Every policy, and the service that a model, an explainer and some policies make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from pydantic import Field

from counterleak.core.random import secret_of
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.local import LocalService
from counterleak.serving.policies.base import Policy
from counterleak.serving.policies.probabilities import LabelsOnly, Laplace, Round
from counterleak.serving.policies.shaped import with_shaping
from counterleak.serving.policies.shaping import Margin, Plausible, Shaping, Similar

__all__ = ["POLICIES", "Policy", "Shaping", "most_calls", "service_of"]


@dataclass(frozen=True)
class CallBudget(Policy):
    """The calls that one outsider may make.

    `serve` holds each key to it. An audit holds each copier to it. Membership attacks ignore it,
    because their targets can be spread over any number of accounts.
    """

    name = "budget"

    calls: Annotated[int, Field(ge=10, le=10**12)] = 100


POLICIES: dict[str, type[Policy]] = {
    kind.name: kind for kind in (Round, LabelsOnly, Laplace, CallBudget, Similar, Margin, Plausible)
}


def most_calls(policies: Iterable[Policy]) -> int | None:
    return min((each.calls for each in policies if isinstance(each, CallBudget)), default=None)


def service_of(
    model: Model,
    explainer: Explainer | FunctionExplainer | None,
    rows: pd.DataFrame,
    policies: Sequence[Policy],
) -> Service:
    """`explainer` is fitted already, on `rows`."""
    if isinstance(explainer, PrivateExplainer) and explainer.explains(model):
        model = explainer.model
    if not policies:
        return LocalService(model, explainer)
    shaped = None if explainer is None else with_shaping(explainer, policies, model, rows)
    service: Service = LocalService(model, shaped)
    secret = secret_of(rows)
    for policy in policies:
        service = policy.apply(service, secret)
    return service
