"""An explainer under policies that change its counterfactuals.

The usual checks on validity and constraints come after them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeVar

import pandas as pd

from counterleak.core.types import Floats, Ints
from counterleak.explainers import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.explainers.private.base import PrivateExplainer
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies.base import Policy
from counterleak.serving.policies.shaping import Propose, Shaping

Inner = TypeVar("Inner", bound=Explainer | FunctionExplainer)


@dataclass(eq=False, repr=False, kw_only=True)
class Shaped(Explainer):
    name = "shaped"

    inner: Explainer | FunctionExplainer
    policies: Sequence[Shaping] = field(default=())

    @property
    def per_query(self) -> int:
        return self.inner.per_query if isinstance(self.inner, Explainer) else 1

    def _learn(self, training: Training) -> None:
        self._chain: Propose = self._unshaped
        for policy in sorted(self.policies, key=lambda policy: policy.order):
            self._chain = policy.around(self._chain, training)

    def _propose(self, queries: Queries) -> tuple[Floats, Ints]:
        return self._chain(queries)

    def _unshaped(self, queries: Queries) -> tuple[Floats, Ints]:
        rows = queries.profile.decode(queries.values)
        if isinstance(self.inner, FunctionExplainer):
            found = self.inner.answer(rows, queries.predictions.classes)
        else:
            found = self.inner.explain(rows).counterfactuals
        values = queries.profile.encode(found)
        known = ~(values[:, queries.profile.schema.categorical] < 0).any(axis=1)
        return values[known], found.index.to_numpy(dtype=int)[known]


def with_shaping(
    inner: Inner, policies: Sequence[Policy], model: Model, rows: pd.DataFrame
) -> Inner | Shaped:
    """`inner` is fitted already, on `rows`."""
    if not (shaping := [each for each in policies if isinstance(each, Shaping)]):
        return inner
    known, compiled = rows_behind(inner, model, rows), {}
    if isinstance(inner, Explainer):
        compiled = inner.constraints.model_dump(exclude_defaults=True)
    model = model if known is rows else model.knowing(known)
    return Shaped(inner=inner, policies=shaping, **compiled).fit_checked(model, known, None)


def rows_behind(explainer: object, model: Model, rows: pd.DataFrame) -> pd.DataFrame:
    """Those that a policy may learn from. A private explainer's are synthetic."""
    if isinstance(explainer, PrivateExplainer):
        return explainer.synthetic_rows[list(model.schema.columns)]
    return rows
