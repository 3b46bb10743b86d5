"""Spend a budget on a synthetic table: every column alone, then a tree of pairs (as in MST).

Nothing is read from the rows except through `Budget`. What is taken as public is the schema, and
the bounds and categories that the user declares.
"""

import secrets
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import Annotated, Any, Self

import numpy as np
import pandas as pd
from pydantic import AfterValidator, Field, ValidationError

from counterleak.constraints.specification import Name, Value
from counterleak.core.decision import Settings, problems
from counterleak.core.errors import InputError, listed
from counterleak.core.schema import MAX_MAGNITUDE, Schema
from counterleak.core.types import Floats, Ints
from counterleak.privacy import marginals
from counterleak.privacy.accounting import KEYS_DELTA
from counterleak.privacy.budget import Budget
from counterleak.privacy.marginals import Allowance, TooFewRowsError
from counterleak.privacy.table import Link, Marginal, SyntheticTable

MAX_COLUMNS = 500
_COUNT_SHARE = 0.01
# Finding the bounds comes first. It gets enough for the noise to be this share of the rows.
_BOUNDS_NOISE = 1 / 60
_LEAST_FOR_BOUNDS, _MOST_FOR_BOUNDS = 0.2, 0.75
# These are shares of the remaining budget. Without a tree, the columns get all of it.
_PRECISION, _SPLITS, _CHOICE, _PAIRS = 0.06, 0.32, 0.12, 0.5
_MOST_GROUPS = 12
_MOST_CANDIDATES = 200


def _ordered(ends: tuple[float, float]) -> tuple[float, float]:
    if not -MAX_MAGNITUDE < ends[0] < ends[1] < MAX_MAGNITUDE:
        raise ValueError("bounds are a lowest value and then a higher one")
    return ends


Bounds = Annotated[tuple[float, float], AfterValidator(_ordered)]
Categories = Annotated[tuple[Value, ...], Field(min_length=1)]


class Public(Settings):
    """What the user declares that anyone may know, by column name."""

    bounds: dict[Name, Bounds] = {}  # noqa: RUF012 (pydantic copies defaults)
    categories: dict[Name, Categories] = {}  # noqa: RUF012

    @classmethod
    def parse(cls, bounds: Any, categories: Any) -> Self:
        """Validate an explainer's `bounds` and `public_categories`."""
        try:
            return cls(bounds=bounds, categories=categories)
        except ValidationError as error:
            raise InputError(
                f"bounds or public_categories is not valid: {problems(error)}."
            ) from None

    def renamed(self, names: Mapping[str, str]) -> Self:
        """Return the same facts, with the columns in `names` under their new names."""
        changes = {
            key: {names.get(name, name): fact for name, fact in facts.items()}
            for key, facts in self
        }
        return self.model_copy(update=changes)


def check_public(schema: Schema, public: Public) -> None:
    """Refuse a fit that is bound to fail, before it spends anything."""
    if (width := len(schema.columns)) > MAX_COLUMNS:
        raise InputError(f"A private fit takes up to {MAX_COLUMNS} features, not {width:,}.")
    for label, is_category in zip(map(str, schema.columns), schema.categorical, strict=True):
        if label in (public.bounds if is_category else public.categories):
            kind, fact = ("categorical", "bounds") if is_category else ("numeric", "categories")
            raise InputError(f"Column {label!r} is {kind}, so it cannot have public {fact}.")


def synthesise(
    budget: Budget,
    schema: Schema,
    rows: pd.DataFrame,
    public: Public,
    linked: bool = True,
    codes: Mapping[str, Sequence[Any]] | None = None,
) -> SyntheticTable:
    """Spend the whole budget on a synthetic table, or raise if the noise hides every column.

    Without `linked`, the columns are independent. `codes` are the declared special values.
    """
    check_public(schema, public)
    width = len(schema.columns)
    count = max(budget.counts("the number of rows", np.array([len(rows)]), _COUNT_SHARE)[0], 1)
    needed = width * (budget.scale(1) / (_BOUNDS_NOISE * count)) ** 2
    bounds = float(np.clip(needed, _LEAST_FOR_BOUNDS, _MOST_FOR_BOUNDS))
    rest, linked = 1 - _COUNT_SHARE - bounds, linked and width > 1
    splits = rest * (_SPLITS if linked else 1 - _PRECISION) / width
    times = 2 if count > 50 * budget.scale(splits) else 1
    allowance = Allowance(
        rest * _PRECISION / width,
        bounds / width,
        (splits / times,) * times,
        KEYS_DELTA / width,
        count,
    )

    found = []
    for name, kind in zip(schema.columns, schema.kinds, strict=True):
        cells, categories = rows[name], public.categories.get(str(name))
        whole, ends = kind == "integer", public.bounds.get(str(name))
        if kind == "categorical":
            found.append(marginals.categorical(budget, cells, allowance, categories))
        else:
            special = (codes or {}).get(str(name), ())
            found.append(marginals.numeric(budget, cells, allowance, whole, ends, special))
    if not (shown := [j for j, each in enumerate(found) if not each.hidden]):
        budget.close()
        raise TooFewRowsError(
            f"There are too few rows to learn the range or categories of {listed(schema.columns)} "
            "privately; declare public bounds or categories in the config, or raise epsilon."
        )
    links: list[Link] = []
    if linked and len(shown) > 1:
        # The tree also gets the share for splitting the bins of numbers that are hidden.
        spare = splits * sum(each.hidden for each in compress(found, ~schema.categorical))
        per_link = (rest + spare / (_CHOICE + _PAIRS)) / (len(shown) - 1)
        share = per_link * _PAIRS
        groups = int(np.clip((count / (2 * budget.scale(share))) ** 0.5, 2, _MOST_GROUPS))
        found = [each if each.hidden else _grouped(each, groups) for each in found]
        grouped = {
            j: np.append(each.groups, -1).astype(np.int8)[marginals.bins_of(each, rows[name])]
            for j, (name, each) in enumerate(zip(schema.columns, found, strict=True))
            if not each.hidden
        }
        links = list(_tree(budget, found, grouped, count, per_link * _CHOICE, share))
    budget.close()
    return SyntheticTable(
        marginals=tuple(found), links=tuple(links), about_rows=int(count), seed=secrets.randbits(52)
    )


def _grouped(marginal: Marginal, most: int) -> Marginal:
    """Put neighbouring bins in groups of about equal shares, and missing values in their own."""
    shares = np.array(marginal.shares[:-1])
    if marginal.categories:
        groups = np.minimum(np.argsort(np.argsort(-shares, kind="stable")), most - 1)
    else:
        # A value that most rows have would otherwise leave the others one group between them.
        weights = np.minimum(shares, 1 / most)
        groups = (most * (weights.cumsum() - weights / 2) / weights.sum()).astype(int)
    groups = np.unique(groups, return_inverse=True)[1]
    last = groups.max(initial=-1) + (marginal.shares[-1] > 0)
    return marginal.model_copy(update={"groups": (*groups.tolist(), int(max(last, 0)))})


def _tree(
    budget: Budget,
    found: Sequence[Marginal],
    codes: Mapping[int, Ints],
    count: float,
    choice: float,
    share: float,
) -> Iterator[Link]:
    """Link columns by Prim's algorithm, choosing the most dependent pair with noise each time."""
    shares, rng = {j: found[j].group_shares for j in codes}, np.random.default_rng()

    def table(a: int, b: int) -> Ints:
        size = len(shares[a]), len(shares[b])
        cells = (codes[a].astype(np.int16) * size[1] + codes[b])[(codes[a] >= 0) & (codes[b] >= 0)]
        return np.bincount(cells, minlength=size[0] * size[1]).reshape(size)

    scores: dict[tuple[int, int], int] = {}
    joined, waiting = list(codes)[:1], list(codes)[1:]
    while waiting:
        drawn = rng.permutation(len(joined) * len(waiting))[:_MOST_CANDIDATES]
        pairs = [(joined[each % len(joined)], waiting[each // len(joined)]) for each in drawn]
        for a, b in set(pairs) - scores.keys():
            # Whole numbers throughout, so that one row moves a score by exactly 1 at most.
            expected = np.rint(count * np.outer(shares[a], shares[b])).astype(int)
            scores[a, b] = int(np.abs(table(a, b) - expected).sum())
        candidates = np.array([scores[each] for each in pairs])
        a, b = pairs[budget.best("the choice of pairs", candidates, choice)]
        noisy = budget.counts("shares of pairs", table(a, b), share)
        joint = _with_margins(noisy / count, shares[a], shares[b], budget.scale(share) / count)
        yield Link(parent=a, child=b, shares=tuple(map(tuple, joint.tolist())))
        joined.append(b)
        waiting.remove(b)


def _with_margins(noisy: Floats, rows: Floats, columns: Floats, noise: float) -> Floats:
    """Shrink towards independence as far as noise explains the difference, then fit the margins."""
    independent = np.outer(rows, columns)
    signal = max(1 - noisy.size * noise**2 / (((noisy - independent) ** 2).sum() + 1e-300), 0)
    shrunk = independent + signal**0.5 * (noisy - independent)
    joint = np.maximum(shrunk, 1e-3 * independent + 1e-12)
    for _ in range(20):
        joint *= (rows / np.maximum(joint.sum(axis=1), 1e-300))[:, None]
        joint *= columns / np.maximum(joint.sum(axis=0), 1e-300)
    return np.asarray(np.minimum(joint, 1))
