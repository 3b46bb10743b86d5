"""Collect whatever an endpoint returns with a counterfactual besides its features and its class.

A neighbour's ID or name may be in any of those fields, so the audit gets them all as a table.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import pandas as pd

from counterleak.config import Endpoint
from counterleak.serving.client.replies import dig
from counterleak.serving.codec import MAX_TEXT, Cells

MAX_COLUMNS = 100
MAX_NAME = 100
# This column holds the names and values of the fields that found no room for a column of their own.
OVERFLOW = "(further fields)"

# Keys and list positions, from the outside in.
Place = tuple[str, ...]


class OtherFields:
    """The other fields of one call's counterfactuals, in the order in which they are added."""

    def __init__(self, settings: Endpoint, features: list[str]) -> None:
        self._features, self._instance = features, settings.instance
        scores = {_place(each) for each in (settings.class_, settings.probabilities) if each}
        instance = _place(settings.instance)
        self._read_in_object = scores | {(*instance, name) for name in features}
        self._read_in_list = scores | {instance}
        self._read_in_explanation = {_place(settings.counterfactuals)}
        if settings.predictions == settings.explanations:
            self._read_in_explanation |= scores
        self._columns: dict[str, None] = {}
        self._rows: list[dict[str, Any]] = []

    def add(self, explanation: Any, query: Cells, found: list[tuple[Cells, Any]]) -> None:
        """Add a row for each counterfactual in `found`, which has their values and entries."""
        if not found:
            return
        shared = self._cells(explanation, "explanation", self._read_in_explanation)
        for cells, entry in found:
            is_object = isinstance(dig(entry, self._instance), dict)
            read = self._read_in_object if is_object else self._read_in_list
            changed = [n for n, a, b in zip(self._features, query, cells, strict=True) if a != b]
            if dig(entry, "changed") == changed:
                # `counterleak serve` sends this list, which only repeats what the values show.
                read = read | {("changed",)}
            own = self._cells(entry, "", read)
            both = {name: _joined([own[name], shared[name]]) for name in own.keys() & shared.keys()}
            self._rows.append(own | shared | both)

    def frame(self, index: pd.Index) -> pd.DataFrame | None:
        """Return the table, or None if the endpoint sent no other field."""
        return pd.DataFrame(self._rows, index) if self._columns else None

    def _cells(self, content: Any, prefix: str, read: Collection[Place]) -> dict[str, Any]:
        values: dict[str, list[Any]] = defaultdict(list)
        lists = set()
        for name, value, is_listed in _scalars(content, prefix, read):
            if name in self._columns or len(self._columns) < MAX_COLUMNS:
                self._columns[name] = None
                values[name].append(value)
            else:
                values[OVERFLOW] += [name.rpartition(".")[2], value]
            if is_listed and name in values:
                lists.add(name)
        return {
            name: each[0] if len(each) == 1 and name not in lists and _is_exact(each[0])
            else _joined(each)
            for name, each in values.items()
        }  # fmt: skip


def _scalars(content: Any, prefix: str, read: Collection[Place]) -> Iterator[tuple[str, Any, bool]]:
    """Yield each value outside the places `read`, with its name and whether it is in a list."""
    depth = max(map(len, read))
    # A stack, because JSON may be nested more deeply than Python can recurse.
    waiting: list[tuple[Any, Place, str, bool]] = [(content, (), prefix, False)]
    while waiting:
        value, place, name, is_listed = waiting.pop()
        if value is None or place in read:
            continue
        if isinstance(value, dict):
            for key, item in reversed(value.items()):
                if (inner := (*place, key)[: depth + 1]) not in read:
                    dotted = f"{name}.{key}" if name else key
                    waiting.append((item, inner, dotted[-MAX_NAME:], is_listed))
        elif isinstance(value, list):
            for n in reversed(range(len(value))):
                waiting.append((value[n], (*place, str(n))[: depth + 1], name, True))
        else:
            yield name or "value", value, is_listed


def _place(dotted: str) -> Place:
    return tuple(dotted.split(".")) if dotted else ()


def _is_exact(value: Any) -> bool:
    """Whether it is a flag or number that a column of floats would keep. Long IDs are not."""
    return isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53)


def _joined(values: list[Any]) -> str:
    return " ".join(map(str, values[:MAX_TEXT]))[:MAX_TEXT]
