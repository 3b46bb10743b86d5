"""All that an attack is given. Training rows and the truth stay with the auditor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats, Ints

# `released`: a pile of other people's counterfactuals. `pairs`: those, and the queries that they
# answer. `query`: calls of the outsider's own as well.
Access = Literal["released", "pairs", "query"]
ACCESS: tuple[Access, ...] = ("released", "pairs", "query")


@dataclass(frozen=True, eq=False, repr=False)
class People:
    """Rows with a fresh index and, where known, the position of each one's true class."""

    rows: pd.DataFrame
    labels: Ints | None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> "People":
        rows = self.rows.iloc[positions].reset_index(drop=True)
        return People(rows, None if self.labels is None else self.labels[positions])

    def joined(self, other: "People") -> "People":
        """Both groups in one. It has labels only if both have."""
        rows = pd.concat([self.rows, other.rows], ignore_index=True)
        if self.labels is None or other.labels is None:
            return People(rows, None)
        return People(rows, np.concatenate([self.labels, other.labels]))


@dataclass(frozen=True, eq=False, repr=False)
class Shadow:
    """The outsider's own copy of the service, fitted on reference rows and half of the targets."""

    service: Service
    # For each target, whether this shadow was fitted on it.
    saw: Bools


@dataclass(frozen=True, eq=False, repr=False)
class Outsider:
    schema: Schema
    service: Service
    # People from the same population, none of them a target or in the training data.
    reference: People
    released: pd.DataFrame
    # With `pairs` access or more: the query that each released row answers.
    queries: pd.DataFrame | None = None
    shadows: tuple[Shadow, ...] = ()

    @cached_property
    def profile(self) -> Profile:
        return Profile.of(self.schema, self.reference.rows)


@dataclass(frozen=True, eq=False, repr=False)
class Copier:
    """An outsider who is after the model."""

    service: Service
    # Each column's kind, its categories, and a rough centre and spread.
    outline: Profile
    # The few real rows that it holds, encoded by the outline. Often none.
    rows: Floats
