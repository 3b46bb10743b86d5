"""Policies that change which counterfactual a query gets.

They learn from the rows that the explainer answers from. For a private one those are synthetic, so
its guarantee still holds.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, ClassVar

import numpy as np
import pandas as pd
from pydantic import Field
from scipy import linalg

from counterleak.core.encoding import Layout
from counterleak.core.profile import same
from counterleak.core.random import keyed_uniform, secret_of
from counterleak.core.types import Floats, Ints
from counterleak.explainers._search.common_values import CommonValues
from counterleak.explainers.batch import Queries, Training
from counterleak.serving.policies.base import Keyed, Policy

# From queries to encoded candidates, and the position of each one's query.
Propose = Callable[[Queries], tuple[Floats, Ints]]

_MOST_ROWS = 20_000
_LEAST_PER_BIN = 10


@dataclass(frozen=True)
class Shaping(Policy):
    # A policy wraps those of a lower order: it sees the queries before them, and the candidates
    # after them. By default it wraps all the built-in ones, so that none of them can undo it.
    order: ClassVar[int] = 100

    @abstractmethod
    def around(self, propose: Propose, known: Training) -> Propose: ...


@dataclass(frozen=True)
class Similar(Shaping):
    """Queries whose numbers lie in the same `bins` quantiles get the same changes."""

    name = "similar"
    order = 20

    bins: Annotated[int, Field(ge=2, le=100)] = 5

    def around(self, propose: Propose, known: Training) -> Propose:
        # A constraint is relative to the query's own value, so those columns stay as they are.
        free = ~known.profile.schema.categorical & (
            known.compiled.units == np.arange(known.values.shape[1])
        )
        free[
            np.concatenate(
                [known.compiled.bounded, *(each.columns for each in known.compiled.groups)]
            )
        ] = False
        grids = {
            j: _bin_centres(cells, self.bins)
            for j in np.flatnonzero(free).tolist()
            if len(cells := known.values[~np.isnan(known.values[:, j]), j])
        }

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            typical = queries.values.copy()
            for j, grid in grids.items():
                nearest = grid[np.searchsorted((grid[1:] + grid[:-1]) / 2, typical[:, j])]
                typical[:, j] = np.where(np.isnan(typical[:, j]), np.nan, nearest)
            typical = np.where(free, known.compiled.rounded(typical), typical)
            found, owner = propose(
                replace(
                    queries,
                    feasible_set=replace(queries.feasible_set, queries=typical),
                    predictions=queries.predict(typical),
                )
            )
            changes = np.where(same(found, typical[owner]), queries.values[owner], found)
            # Failing that, the whole answer, or the typical row if it lies across the boundary.
            everyone = np.arange(len(queries))
            return np.vstack([changes, found, typical]), np.concatenate([owner, owner, everyone])

        return shaped


def _bin_centres(cells: Floats, bins: int) -> Floats:
    """The mean of the middle half of each quantile bin. A quantile would be one person's value."""
    parts = np.array_split(np.sort(cells), min(bins, max(len(cells) // _LEAST_PER_BIN, 1)))
    return np.unique([part[len(part) // 4 : len(part) - len(part) // 4].mean() for part in parts])


@dataclass(frozen=True)
class Margin(Shaping, Keyed):
    """Changed numbers go further, by a share of the change that averages `size`.

    The share is a secret function of the query, so asking again does not average it out.
    """

    name = "margin"
    order = 10

    size: Annotated[float, Field(gt=0, le=10)] = 0.5

    def around(self, propose: Propose, known: Training) -> Propose:
        secret, profile = self.secret or secret_of(pd.DataFrame(known.values)), known.profile
        # A column's extremes are single people's values.
        common = CommonValues.of(profile, known.compiled, known.values)

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            found, owner = propose(queries)
            starts = queries.values[owner]
            share = 2 * self.size * keyed_uniform(pd.DataFrame(starts), secret, 1)
            further = found + share * np.nan_to_num(found - starts)
            further = further.clip(np.fmin(common.low, found), np.fmax(common.high, found))
            further = queries.feasible_set.take(owner).project(
                np.where(profile.schema.categorical, found, further)
            )
            return np.where(queries.accepts(further, owner)[:, None], further, found), owner

        return shaped


@dataclass(frozen=True)
class Plausible(Shaping):
    """No explanation for a query that is stranger, by Mahalanobis distance, than most people."""

    name = "plausible"
    order = 30

    # The share of real people who are still served.
    keep: Annotated[float, Field(ge=0.5, lt=1)] = 0.99

    def around(self, propose: Propose, known: Training) -> Propose:
        layout = Layout(known.profile)
        fitted, held = (known.values[start:_MOST_ROWS:2] for start in (0, 1))
        inputs = layout.dense(fitted).astype(float)
        centre = inputs.mean(axis=0)
        root = linalg.cholesky(
            np.atleast_2d(np.cov(inputs.T)) + 1e-2 * np.eye(layout.size), lower=True
        )

        def strangeness(values: Floats) -> Floats:
            whitened = linalg.solve_triangular(root, (layout.dense(values) - centre).T, lower=True)
            return np.asarray((whitened**2).sum(axis=0))

        most = np.quantile(strangeness(held), self.keep)

        def shaped(queries: Queries) -> tuple[Floats, Ints]:
            served = np.flatnonzero(strangeness(queries.values) <= most)
            found, owner = propose(queries.take(served))
            return found, served[owner]

        return shaped
