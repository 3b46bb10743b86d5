"""Policies that change which counterfactual a query gets, and the explainer that applies them.

They learn from the rows that the explainer answers from. For a private explainer those are
synthetic, so its guarantee still holds. Validity and constraints are checked after the policies.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar, TypeVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import linalg

from counterleak.core.encoding import Layout
from counterleak.core.profile import same
from counterleak.core.random import keyed_uniform, secret_of
from counterleak.core.types import Floats, Ints
from counterleak.explainers import Explainer
from counterleak.explainers._search.common_values import CommonValues
from counterleak.explainers._search.few_changes import Propose, with_fewer_changes
from counterleak.explainers.batch import Queries, Training
from counterleak.models.model import Model
from counterleak.serving.function import FunctionExplainer
from counterleak.serving.policies.base import Keyed, Policy

_MOST_ROWS = 20_000
_LEAST_PER_BIN = 10

Inner = TypeVar("Inner", bound=Explainer | FunctionExplainer)


@dataclass(frozen=True)
class Shaping(Policy):
    """The base class of policies that change which counterfactual a query gets."""

    # A policy wraps those of a lower order: it sees the queries before them, and the candidates
    # after them. By default it wraps all the built-in ones, so that none of them can undo it.
    order: ClassVar[int] = 100

    @abstractmethod
    def around(self, propose: Propose, training: Training) -> Propose:
        """Return a function like `propose` that applies this policy, learnt from `training`."""


@dataclass(frozen=True)
class Similar(Shaping):
    """Give the same changes to queries whose numbers lie in the same one of `bins` quantiles."""

    name = "similar"
    order = 20

    bins: Annotated[int, Field(ge=2, le=100)] = 5

    def around(self, propose: Propose, training: Training) -> Propose:
        # A constraint is relative to the query's own value, so those columns stay as they are.
        constraints = training.compiled
        free = ~training.profile.schema.categorical
        free &= constraints.leaders == np.arange(len(free))
        free[constraints.bounded] = False
        for group in constraints.groups:
            free[group.columns] = False
        grids = {
            j: _bin_centres(cells, self.bins)
            for j in np.flatnonzero(free).tolist()
            if len(cells := training.values[~np.isnan(training.values[:, j]), j])
        }

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            typical = queries.values.copy()
            for j, grid in grids.items():
                nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, typical[:, j])]
                typical[:, j] = np.where(np.isnan(typical[:, j]), np.nan, nearest)
            typical = np.where(free, constraints.rounded(typical), typical)
            feasible_set = replace(queries.feasible_set, queries=typical)
            found, owner = propose(
                replace(queries, feasible_set=feasible_set, predictions=queries.predict(typical))
            )
            changes = np.where(same(found, typical[owner]), queries.values[owner], found)
            # If the changes alone are not valid, the typical row's counterfactual may be, or the
            # typical row itself.
            owner = np.concatenate([owner, owner, np.arange(len(queries))])
            rows = np.vstack([changes, found, typical])
            return with_fewer_changes(queries.take(owner), rows), owner

        return shaped


def _bin_centres(cells: Floats, bins: int) -> Floats:
    """Return the mean of each bin's middle half, since a quantile would be one person's value."""
    parts = np.array_split(np.sort(cells), min(bins, max(len(cells) // _LEAST_PER_BIN, 1)))
    return np.unique([part[len(part) // 4 : len(part) - len(part) // 4].mean() for part in parts])


@dataclass(frozen=True)
class Margin(Shaping, Keyed):
    """Extend each numeric change by a random share of itself, which averages `size`.

    The share is a secret function of the query, so asking again does not average it out.
    """

    name = "margin"
    order = 10

    size: Annotated[float, Field(gt=0, le=10)] = 0.5

    def around(self, propose: Propose, training: Training) -> Propose:
        secret, profile = self.secret or secret_of(pd.DataFrame(training.values)), training.profile
        # Clip to common values, because a column's minimum and maximum each belong to one person.
        common = CommonValues.of(profile, training.compiled, training.values)

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            found, owner = propose(queries)
            starts = queries.values[owner]
            share = 2 * self.size * keyed_uniform(pd.DataFrame(starts), secret, 1)
            further = found + share * np.nan_to_num(found - training.compiled.without_codes(starts))
            further = further.clip(np.fmin(common.low, found), np.fmax(common.high, found))
            further = queries.feasible_set.take(owner).project(
                np.where(profile.schema.categorical, found, further)
            )
            return np.where(queries.accepts(further, owner)[:, None], further, found), owner

        return shaped


@dataclass(frozen=True)
class Plausible(Shaping):
    """Refuse to explain a query that is an outlier by its Mahalanobis distance."""

    name = "plausible"
    order = 30

    # The share of real people who are still served.
    keep: Annotated[float, Field(ge=0.5, lt=1)] = 0.99

    def around(self, propose: Propose, training: Training) -> Propose:
        layout = Layout(training.profile)
        # A frozen column with one value throughout, such as one that privacy noise has hidden,
        # says nothing about who is unusual.
        first, frozen = training.values[0], training.compiled.no_fall & training.compiled.no_rise
        ignored = frozen & same(training.values, first).all(axis=0)
        fitted, held_out = (training.values[start:_MOST_ROWS:2] for start in (0, 1))
        inputs = layout.dense(fitted).astype(float)
        centre = inputs.mean(axis=0)
        root = linalg.cholesky(
            np.atleast_2d(np.cov(inputs.T)) + 1e-2 * np.eye(layout.size), lower=True
        )

        def squared_distance(values: Floats) -> Floats:
            values = np.where(ignored, first, values)
            whitened = linalg.solve_triangular(root, (layout.dense(values) - centre).T, lower=True)
            return np.asarray((whitened**2).sum(axis=0))

        threshold = np.quantile(squared_distance(held_out), self.keep)

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            served = np.flatnonzero(squared_distance(queries.values) <= threshold)
            found, owner = propose(queries.take(served))
            return found, served[owner]

        return shaped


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
        model = model.with_reference_rows(permitted)
    constraints = {}
    if isinstance(inner, Explainer):
        constraints = inner._enforced_constraints().model_dump(exclude_defaults=True)
    return Shaped(inner=inner, policies=shaping, **constraints).fit_checked(model, permitted, None)
