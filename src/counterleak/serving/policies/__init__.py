"""List the policies, and combine a model, an explainer and policies into a service."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from pydantic import Field

from counterleak.core.random import secret_of
from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.local import LocalService
from counterleak.serving.policies.base import Keyed, Policy
from counterleak.serving.policies.probabilities import LabelsOnly, Laplace, Round
from counterleak.serving.policies.shaping import Margin, Plausible, Shaping, Similar, with_shaping

__all__ = [
    "POLICIES",
    "Keyed",
    "Policy",
    "Shaping",
    "most_calls",
    "service_of",
    "under_policies",
    "with_shaping",
]


@dataclass(frozen=True)
class CallBudget(Policy):
    """Limit the number of calls that one outsider may make.

    `serve` applies the limit to each API key, and an audit applies it to each extraction attack.
    Membership attacks ignore it, because their targets can be spread over any number of accounts.
    """

    name = "budget"

    calls: Annotated[int, Field(ge=10, le=10**12)] = 100


POLICIES: dict[str, type[Policy]] = {
    kind.name: kind for kind in (Round, LabelsOnly, Laplace, CallBudget, Similar, Margin, Plausible)
}


def most_calls(policies: Iterable[Policy]) -> int | None:
    """Return the smallest call budget among the policies, or None if there is none."""
    return min((each.calls for each in policies if isinstance(each, CallBudget)), default=None)


def build_service(
    model: Model,
    explainer: Explainer | FunctionExplainer | None,
    rows: pd.DataFrame,
    policies: Sequence[Policy],
) -> Service:
    """Build the service for a model and an explainer that is already fitted on `rows`."""
    if isinstance(explainer, Explainer):
        model = explainer.served_model(model)
    if not policies:
        return LocalService(model, explainer)
    shaped = None if explainer is None else with_shaping(explainer, policies, model, rows)
    service: Service = LocalService(model, shaped)
    secret = secret_of(rows)
    for policy in policies:
        service = policy.apply(service, secret)
    return service
