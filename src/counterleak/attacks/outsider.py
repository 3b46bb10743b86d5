"""Everything that an attack is given. Training rows and membership labels stay with the auditor."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from counterleak.core.profile import Profile
from counterleak.core.schema import Schema
from counterleak.core.service import Service
from counterleak.core.types import Bools, Floats, Ints

# With `released` access an outsider sees other people's counterfactuals, with `pairs` also the
# queries that they answer, and with `query` it can also call the service.
Access = Literal["released", "pairs", "query"]
ACCESS: tuple[Access, ...] = ("released", "pairs", "query")


@dataclass(frozen=True, eq=False, repr=False)
class People:
    """A table of people, such as an attack's targets or its reference rows.

    `len(people)` is the number of rows. Nothing in it says who is a member.

    Parameters
    ----------
    rows : pandas.DataFrame
        The feature columns, with an index that counts from 0.
    labels : numpy.ndarray of int or None
        Each row's true class, as a position in `outsider.schema.classes`, or None if the
        classes are not known.

    Examples
    --------
    >>> import pandas as pd
    >>> from counterleak import People
    >>> people = People(pd.DataFrame({"age": [31, 45, 52]}), labels=None)
    >>> len(people)
    3
    """

    rows: pd.DataFrame
    labels: Ints | None

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, positions: Ints) -> "People":
        """Select rows by position.

        Parameters
        ----------
        positions : numpy.ndarray of int
            The positions of the rows to keep, in the order wanted.

        Returns
        -------
        People
            Those rows and their labels, with an index that counts from 0.

        Examples
        --------
        >>> people = People(pd.DataFrame({"age": [31, 45, 52]}), labels=None)
        >>> people.take(np.array([2, 0])).rows.age.tolist()
        [52, 31]
        """
        rows = self.rows.iloc[positions].reset_index(drop=True)
        return People(rows, None if self.labels is None else self.labels[positions])

    def joined(self, other: "People") -> "People":
        """Append another group of people to this one.

        Parameters
        ----------
        other : People
            People with the same columns.

        Returns
        -------
        People
            These rows followed by the other's. It has labels only if both groups have them.

        Examples
        --------
        >>> people = People(pd.DataFrame({"age": [31, 45]}), labels=np.array([0, 1]))
        >>> people.joined(people).labels.tolist()
        [0, 1, 0, 1]
        """
        rows = pd.concat([self.rows, other.rows], ignore_index=True)
        if self.labels is None or other.labels is None:
            return People(rows, None)
        return People(rows, np.concatenate([self.labels, other.labels]))


@dataclass(frozen=True, eq=False, repr=False)
class Shadow:
    """A shadow model and explainer, fitted on reference rows and half of the targets."""

    service: Service
    # For each target, whether this shadow was fitted on it.
    saw: Bools


@dataclass(frozen=True, eq=False, repr=False)
class Outsider:
    """Everything that a membership inference attack knows and can do.

    The auditor builds an outsider and passes it to the `score` function of an `Attack`. It holds
    no training rows and no membership labels. What it offers depends on the attack's `access`.

    Attributes
    ----------
    schema : Schema
        The feature names in `columns`, their `kinds`, and the class labels in `classes`.
    service : Service
        The service under audit, which needs `"query"` access. `service.predict(rows)` returns
        `classes` and `probabilities`. `service.explain(rows)` returns `predictions` for the rows,
        their `counterfactuals`, and in `answered` the position of each counterfactual's query.
        Each row counts as one call in the report.
    reference : People
        Non-members from the same population, none of whom is a target.
    released : pandas.DataFrame
        The counterfactuals that other people were given.
    queries : pandas.DataFrame or None
        The query that each released row answers, or None with `"released"` access.
    shadows : tuple of Shadow
        Shadow models, for an attack that sets `shadows`. Each has a `service`, and a boolean array
        `saw` that marks the targets it was trained on.

    See Also
    --------
    Attack : Shows how to run a `score` function in an audit.

    Examples
    --------
    This `score` function suspects a target whose income was released, unless a reference row
    shows that non-members have that income too.

    >>> def score(outsider, targets, rng):
    ...     incomes = targets.rows.income
    ...     is_common = incomes.isin(outsider.reference.rows.income)
    ...     return incomes.isin(outsider.released.income) & ~is_common
    """

    schema: Schema
    service: Service
    reference: People
    released: pd.DataFrame
    queries: pd.DataFrame | None = None
    shadows: tuple[Shadow, ...] = ()

    @cached_property
    def profile(self) -> Profile:
        """The ranges, scales and categories of the reference rows."""
        return Profile.of(self.schema, self.reference.rows)


@dataclass(frozen=True, eq=False, repr=False)
class ExtractionOutsider:
    """What a model extraction attack is given."""

    service: Service
    # Each column's kind, its categories, and a rough centre and spread.
    outline: Profile
    # The few real rows that the outsider holds, encoded by the outline. There are often none.
    rows: Floats
