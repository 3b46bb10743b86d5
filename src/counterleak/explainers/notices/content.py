"""Collect what a notice says about each person, as plain values that a template may read."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from counterleak.config import Column
from counterleak.core.service import Reasons
from counterleak.core.types import Bools, Ints
from counterleak.explainers.formats import json_cells
from counterleak.explainers.notices.values import Unit, category, one_line
from counterleak.explainers.reasons.features import Feature


class Reason(NamedTuple):
    """A feature that held a person back. `value` is their own as text, or None if it is missing."""

    feature: str
    label: str
    value: str | None
    raw: Any


class Change(NamedTuple):
    """A change to one feature, with both ends as text and as they are in the table."""

    feature: str
    label: str
    direction: Literal["up", "down", "other"]
    now: str | None
    target: str | None
    raw_now: Any
    raw_target: Any


class Wording:
    """Name a feature and write its values, as the config's `columns` say."""

    def __init__(self, feature: Feature, columns: Mapping[str, Column]) -> None:
        self._feature, self._name = feature, str(feature.name)
        column = columns.get(self._name, Column())
        self._label, self._unit = one_line(column.label or self._name), Unit.parse(column.unit)
        # The label of a column in a one-hot group is the name of its category.
        self._categories = {
            name: columns.get(str(member), Column()).label or name
            for name, member in zip(feature.categories, feature.columns, strict=False)
        }

    def reason(self, value: Any) -> Reason:
        text = self._unit.own(value) if self._is_quantity(value) else self._category(value)
        return Reason(self._name, self._label, text, value)

    def change(self, before: Any, after: Any) -> Change:
        if self._is_quantity(before) and self._is_quantity(after):
            now, target = self._unit.change(before, after)
            direction: Literal["up", "down"] = "down" if after < before else "up"
            return Change(self._name, self._label, direction, now, target, before, after)
        text = self._unit.target(after) if self._is_quantity(after) else self._category(after)
        return Change(self._name, self._label, "other", self._category(before), text, before, after)

    def _is_quantity(self, value: Any) -> bool:
        return self._feature.is_number and value is not None and value not in self._feature.codes

    def _category(self, value: Any) -> str | None:
        if self._feature.is_number and value is not None:
            return f"code {category(value)}"
        return category(self._categories.get(value, value))


def reasons_by_query(
    reasons: Reasons, wordings: Mapping[Feature, Wording], rows: pd.DataFrame
) -> list[list[Reason]]:
    """Return the principal reasons of each of the queries `rows`, in order of rank."""
    found: list[list[Reason]] = [[] for _ in range(len(rows))]
    cells = {each.name: (wordings[each], _plain(each, rows)) for each in wordings}
    for query, name in zip(reasons.queries.tolist(), reasons.features, strict=True):
        wording, values = cells[name]
        found[query].append(wording.reason(values[query]))
    return found


def options_by_query(
    counterfactuals: pd.DataFrame,
    answered: Ints,
    changed: Bools,
    wordings: Mapping[Feature, Wording],
    rows: pd.DataFrame,
) -> list[list[list[Change]]]:
    """Return, for each of the queries `rows`, the changes of each of its counterfactuals."""
    options: list[list[Change]] = [[] for _ in answered]
    for feature, wording in wordings.items():
        places = counterfactuals.columns.get_indexer_for(pd.Index(feature.columns))
        if len(here := np.flatnonzero(changed[:, places].any(axis=1))):
            own = list(feature.columns)
            before = _plain(feature, rows[own].take(answered[here]))
            after = _plain(feature, counterfactuals[own].take(here))
            for option, now, target in zip(here.tolist(), before, after, strict=True):
                options[option].append(wording.change(now, target))
    found: list[list[list[Change]]] = [[] for _ in range(len(rows))]
    for query, changes in zip(answered.tolist(), options, strict=True):
        found[query].append(changes)
    return found


def _plain(feature: Feature, rows: pd.DataFrame) -> list[Any]:
    values = pd.Series(feature.values(rows), dtype=object)
    return json_cells(pd.to_numeric(values) if feature.is_number else values)
