"""Wrap an explainer in the policies that change its counterfactuals.

Validity and constraints are checked after the policies, as they are for any explainer.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import pandas as pd

from counterleak.core.types import Floats, Ints
from counterleak.explainers import Explainer
from counterleak.explainers.batch import Queries, Training
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies.base import Policy
from counterleak.serving.policies.shaping import Propose, Shaping

Inner = TypeVar("Inner", bound=Explainer | FunctionExplainer)


@dataclass(eq=False, repr=False, kw_only=True)
class Shaped(Explainer):
    """An explainer that passes the candidates of `inner` through shaping policies."""

    name = "shaped"

    inner: Explainer | FunctionExplainer
    policies: Sequence[Shaping] = ()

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
        """Return the inner explainer's counterfactuals, except those with unknown categories."""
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
    """Wrap `inner`, which is already fitted on `rows`, in any shaping policies that are given."""
    if not (shaping := [each for each in policies if isinstance(each, Shaping)]):
        return inner
    features = rows[list(model.schema.columns)]
    if (permitted := inner.policy_rows(features)) is not features:
        model = model.knowing(permitted)
    constraints = {}
    if isinstance(inner, Explainer):
        constraints = inner.constraints.model_dump(exclude_defaults=True)
    return Shaped(inner=inner, policies=shaping, **constraints).fit_checked(model, permitted, None)


def rows_behind(
    explainer: Explainer | FunctionExplainer, model: Model, rows: pd.DataFrame
) -> pd.DataFrame:
    """Return the rows that a policy may learn from. A private explainer's are synthetic."""
    return explainer.policy_rows(rows[list(model.schema.columns)])
