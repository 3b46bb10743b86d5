"""A private synthetic table: noisy shares for each column, and a tree that ties columns together.

It holds no row. Rows are drawn from it, and whatever is done with them costs no further privacy.
"""

from collections.abc import Hashable, Sequence
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from counterleak.core.decision import Settings
from counterleak.core.types import Bools, Floats, Ints

Share = Annotated[float, Field(ge=0, le=1)]
Position = Annotated[int, Field(ge=0)]
Number = Annotated[float, Field(allow_inf_nan=False)]


class Marginal(Settings):
    """One column's bins: its `categories` or its `intervals`, and last of all a missing value."""

    categories: tuple[Any, ...] = ()
    # Each from its first number to below its second.
    intervals: tuple[tuple[Number, Number], ...] = ()
    decimals: Annotated[int, Field(ge=-30, le=30)] = 0
    shares: tuple[Share, ...]
    # For each bin, the coarser group in which it is tied to other columns.
    groups: tuple[Position, ...] = ()
    # Whether no value stood out from the noise. The only bin is then that of a missing value.
    hidden: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        bins = len(self.categories) + len(self.intervals) + 1
        if len(self.shares) != bins or len(self.groups) not in (0, bins) or not any(self.shares):
            raise ValueError("a column needs one share and one group for each bin")
        if self.hidden and bins > 1:
            raise ValueError("a hidden column has no bins")
        return self

    @property
    def group_shares(self) -> Floats:
        return np.bincount(self.groups, self.shares).astype(float)

    def cells(self, bins: Ints, places: Floats) -> np.ndarray:
        """Return a value in each bin. `places`, from 0 to 1, say where in an interval it lies."""
        if not self.intervals:
            return pd.Series([*self.categories, np.nan], dtype=object).to_numpy()[bins]
        low, high = np.array([*self.intervals, (np.nan, np.nan)])[bins].T
        step = 10.0**-self.decimals
        low, high = np.ceil(low / step), np.ceil(high / step)
        numbers = step * (low + np.floor(places * (high - low)))
        return np.asarray(numbers.round(self.decimals) + 0.0)


class Link(Settings):
    """The joint distribution of two columns."""

    parent: Position
    child: Position
    # The share of rows in each pair of groups, with the parent's first.
    shares: tuple[tuple[Share, ...], ...]


class SyntheticTable(Settings):
    """A distribution over rows, made of one marginal per column and a tree of links."""

    marginals: tuple[Marginal, ...]
    # Each parent comes before its children.
    links: tuple[Link, ...]
    # The number of training rows, with noise.
    about_rows: Position
    seed: Position

    @model_validator(mode="after")
    def _linked(self) -> Self:
        sizes = {j: len(each.group_shares) for j, each in enumerate(self.marginals) if each.groups}
        drawn = sizes.keys() - {link.child for link in self.links}
        for link in self.links:
            shape = sizes.get(link.parent), sizes.get(link.child)
            if link.parent not in drawn or np.shape(link.shares) != shape:
                raise ValueError("the links do not form a tree over the columns")
            drawn.add(link.child)
        return self

    @property
    def hidden(self) -> Bools:
        """A mask of the columns that the noise has hidden. They are drawn as missing values."""
        return np.array([each.hidden for each in self.marginals])

    def draw(self, columns: Sequence[Hashable], count: int) -> pd.DataFrame:
        """Draw rows, the same on every call. NumPy keeps the uniform draws used here stable."""
        rng = np.random.default_rng(self.seed)
        links = {link.child: link for link in self.links}
        bins: dict[int, Ints] = {}
        for j in [*(j for j in range(len(columns)) if j not in links), *links]:
            marginal = self.marginals[j]
            odds, given = np.array([marginal.shares]), np.zeros(count, int)
            if j in links:
                parent = links[j].parent
                given = np.array(self.marginals[parent].groups)[bins[parent]]
                lift = np.array(links[j].shares) / np.maximum(marginal.group_shares, 1e-300)
                odds = odds * (lift[:, list(marginal.groups)] + 1e-12)
            steps = np.cumsum(odds / odds.sum(axis=1, keepdims=True), axis=1)
            # Each group's steps follow the last one's, so that one search serves all.
            steps = (steps / steps[:, -1:] + np.arange(len(steps))[:, None]).ravel()
            bins[j] = np.searchsorted(steps, given + rng.random(count), "right") % odds.shape[1]
        cells = {
            name: self.marginals[j].cells(bins[j], rng.random(count))
            for j, name in enumerate(columns)
        }
        return pd.DataFrame(cells).infer_objects()
