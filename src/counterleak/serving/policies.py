"""Every policy, and the service that a model, an explainer and some policies make."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated

import pandas as pd
from pydantic import Field

from counterleak.core.service import Service
from counterleak.explainers import Explainer
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.local import LocalService
from counterleak.serving.policy import Policy
from counterleak.serving.scores import LabelsOnly, Laplace, Round
from counterleak.serving.shaping import Margin, Plausible, Shaped, Shaping, Similar


@dataclass(frozen=True)
class CallBudget(Policy):
    """The calls that one outsider may make.

    An audit holds each copier to it. Membership attacks ignore it, because their targets can be
    spread over any number of accounts.
    """

    name = "budget"

    calls: Annotated[int, Field(ge=10, le=10_000)] = 100


POLICIES: dict[str, type[Policy]] = {
    kind.name: kind for kind in (Round, LabelsOnly, Laplace, CallBudget, Similar, Margin, Plausible)
}


def most_calls(policies: Iterable[Policy]) -> int | None:
    return min((each.calls for each in policies if isinstance(each, CallBudget)), default=None)


def serve(
    model: Model,
    explainer: Explainer | FunctionExplainer | None,
    rows: pd.DataFrame,
    policies: Sequence[Policy],
) -> Service:
    """`explainer` is fitted already, on `rows`."""
    if explainer is not None and (
        shaping := [each for each in policies if isinstance(each, Shaping)]
    ):
        explainer = Shaped.of(explainer, shaping, model, rows)
    service: Service = LocalService(model, explainer)
    for policy in policies:
        service = policy.apply(service)
    return service
